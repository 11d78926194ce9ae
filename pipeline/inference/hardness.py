"""Signs that a model finds a frame hard. Pure functions, shared by the harvest and the edge."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.cameras.scenes import Change
from pipeline.core.detections import HEAD, Detections, Floats, box_intersection, box_iou
from pipeline.inference.bundle import Thresholds
from pipeline.inference.nms import apply_thresholds, suppress

FAINTEST = 0.3
"""A score under this share of its class's threshold is noise."""
OTHER_CLASS_WEIGHT = 0.7
"""Doubt about a bare head counts in full; about any other class, this much."""
RIVAL_IOU = 0.5
BODY = (-1, 0, 1, 6)
"""How far a body reaches beyond each side of its head's box, in box widths and heights."""
BARE_HEAD, MISSED_MOVEMENT, NEW_VIEW = 0.45, 0.5, 0.25
RANK_WEIGHTS = (0.8, 0.15, 0.05)
"""The strongest signal leads, so that a crowd of mild doubts does not outrank one real one."""


@dataclass(frozen=True)
class Hardness:
    """How much a label would teach, from 0 to 1, and why, in words for the annotator."""

    score: float
    reason: str


def candidate_floor(thresholds: Thresholds) -> float:
    """The `floor` to give `Detector.candidates` for `judge`."""
    return FAINTEST * min(thresholds.confidence.values())


def judge(candidates: Detections, thresholds: Thresholds, change: Change | None = None) -> Hardness:
    """Weigh a frame by its candidates before NMS and, if known, by what changed since the camera's last frame."""
    boxes = suppress(candidates, thresholds.iou, thresholds.nms)
    boxes = boxes[boxes.scores >= FAINTEST * _limits(boxes, thresholds)]
    detections, signals = apply_thresholds(boxes, thresholds), []
    if change and change.everything and not len(detections):
        signals.append(Hardness(NEW_VIEW, "The view is new, and the model sees nobody in it."))
    if change and not change.everything:
        signals += missed_movement(change.arrivals, detections)
        # A doubtful box on something that has not moved was already offered with an earlier frame.
        boxes = boxes[box_intersection(boxes.boxes, change.regions).sum(axis=1) > 0]
    signals += [*near_threshold(boxes, thresholds), *confusion(boxes, thresholds), *bare_heads(boxes, thresholds)]
    strongest = sorted(signals, key=lambda signal: -signal.score)[: len(RANK_WEIGHTS)]
    score = sum(weight * signal.score for weight, signal in zip(RANK_WEIGHTS, strongest, strict=False))
    reasons = dict.fromkeys(signal.reason for signal in strongest[:2])
    return Hardness(round(score, 4), " ".join(reasons) or "The scene changed.")


def near_threshold(boxes: Detections, thresholds: Thresholds) -> Iterator[Hardness]:
    """A box whose score could as well have fallen on the other side of its threshold."""
    for label, score, limit in zip(boxes.labels, boxes.scores, _limits(boxes, thresholds), strict=True):
        room = limit * (1 - FAINTEST) if score < limit else (1 - limit) * (1 - FAINTEST)
        closeness = float(1 - abs(score - limit) / max(room, 1e-6))
        if closeness > 0:
            reason = f"The model is unsure of a {_plain(label)} (score {score:.2f}, threshold {limit:.2f})."
            yield Hardness(closeness * (1 if label == HEAD else OTHER_CLASS_WEIGHT), reason)


def confusion(boxes: Detections, thresholds: Thresholds) -> Iterator[Hardness]:
    """One place that the model takes both for a bare head and for something else."""
    heads, others = boxes.named(HEAD), boxes[boxes.labels != HEAD]
    for head, other in np.argwhere(box_iou(heads.boxes, others.boxes) > RIVAL_IOU):
        weaker, stronger = sorted((heads.scores[head], others.scores[other]))
        strength = weaker / stronger * min(1, stronger / max(thresholds.confidence[HEAD], 1e-6))
        yield Hardness(float(strength), f"The model cannot tell a bare head from a {others.labels[other]}.")


def bare_heads(boxes: Detections, thresholds: Thresholds) -> Iterator[Hardness]:
    """A reported bare head is either the rare class or a false alarm, and both are worth a label."""
    if ((boxes.labels == HEAD) & (boxes.scores >= _limits(boxes, thresholds))).any():
        yield Hardness(BARE_HEAD, "The model sees a bare head, which is rare.")


def missed_movement(arrivals: Floats, detections: Detections) -> Iterator[Hardness]:
    """Something shaped like a person came into view, away from the body under every detected head or helmet."""
    sizes = detections.boxes[:, 2:] - detections.boxes[:, :2]
    bodies = detections.boxes + np.tile(sizes, 2) * BODY
    if not box_intersection(arrivals, bodies).any(axis=1).all():
        yield Hardness(MISSED_MOVEMENT, "Something moved where the model sees nobody.")


def _limits(boxes: Detections, thresholds: Thresholds) -> Floats:
    return np.array([thresholds.confidence[label] for label in boxes.labels], dtype=np.float64)


def _plain(label: str) -> str:
    return "bare head" if label == HEAD else label
