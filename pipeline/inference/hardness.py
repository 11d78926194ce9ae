"""Signs that a model finds a frame hard. Pure functions, shared by the harvest and the edge."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline.cameras.scenes import Change
from pipeline.core.detections import HEAD, Detections, Floats, box_intersection, box_iou
from pipeline.inference.bundle import Thresholds
from pipeline.inference.nms import apply_thresholds, suppress
from pipeline.inference.tracking import Track

FAINTEST = 0.3
"""A score under this share of its class's threshold is noise."""
OTHER_CLASS_WEIGHT = 0.5
"""Doubt about a bare head counts in full; about any other class, this much."""
RIVAL_IOU = 0.5
BODY = (-1, 0, 1, 6)
"""How far a body reaches beyond each side of its head's box, in box widths and heights."""
BARE_HEAD, MISSED_MOVEMENT, NEW_VIEW = 0.7, 0.5, 0.25
FLIP, FLICKER, DISAGREEMENT = 1.0, 0.9, 0.8
RANK_WEIGHTS = (0.8, 0.15, 0.05)
"""The strongest signal leads, so that a crowd of mild doubts does not outrank one real one."""


@dataclass(frozen=True)
class Hardness:
    """How much a label would teach, from 0 to 1, and why, in words for the annotator."""

    score: float
    reason: str
    box: Floats | None = field(default=None, compare=False)
    """What it is about, if that is one thing in the frame."""


def candidate_floor(thresholds: Thresholds) -> float:
    """The `floor` to give `Detector.candidates` for `judge`."""
    return FAINTEST * min(thresholds.confidence.values())


def noticed(candidates: Detections, thresholds: Thresholds) -> Detections:
    """The detections, and the fainter boxes that are more than noise."""
    boxes = suppress(candidates, thresholds.iou, thresholds.nms)
    return boxes[boxes.scores >= FAINTEST * _limits(boxes, thresholds)]


def judge(
    candidates: Detections, thresholds: Thresholds, change: Change | None = None, more: Iterable[Hardness] = ()
) -> Hardness:
    """Weigh a frame by its candidates before NMS and, if known, by what changed since the camera's last frame.

    `more` are the signals that need other frames or another model.
    """
    boxes = noticed(candidates, thresholds)
    detections = apply_thresholds(boxes, thresholds)
    signals = [*more, *near_threshold(boxes, thresholds), *confusion(boxes, thresholds), *bare_heads(detections)]
    if change and change.everything and not len(detections):
        signals.append(Hardness(NEW_VIEW, "The view is new, and the model sees nobody in it."))
    if change and not change.everything:
        # A doubtful box on something that has not moved was already offered with an earlier frame.
        signals = [one for one in signals if one.box is None or box_intersection(one.box[None], change.regions).any()]
        signals += missed_movement(change.arrivals, detections)
    strongest = sorted(signals, key=lambda signal: -signal.score)[: len(RANK_WEIGHTS)]
    if not strongest:
        return Hardness(0.0, "The scene changed.")
    score = sum(weight * signal.score for weight, signal in zip(RANK_WEIGHTS, strongest, strict=False))
    reasons = dict.fromkeys(signal.reason for signal in strongest[:2])
    return Hardness(round(score, 4), " ".join(reasons), strongest[0].box)


def near_threshold(boxes: Detections, thresholds: Thresholds) -> Iterator[Hardness]:
    """A box whose score could as well have fallen on the other side of its threshold."""
    limits = _limits(boxes, thresholds)
    for box, label, score, limit in zip(boxes.boxes, boxes.labels, boxes.scores, limits, strict=True):
        room = limit * (1 - FAINTEST) if score < limit else (1 - limit) * (1 - FAINTEST)
        closeness = float(1 - abs(score - limit) / max(room, 1e-6))
        if closeness > 0:
            reason = f"The model is unsure of a {_plain(label)} (score {score:.2f}, threshold {limit:.2f})."
            yield Hardness(closeness * _weight(label), reason, box)


def confusion(boxes: Detections, thresholds: Thresholds) -> Iterator[Hardness]:
    """One place that the model takes both for a bare head and for something else."""
    heads, others = boxes.named(HEAD), boxes[boxes.labels != HEAD]
    for head, other in np.argwhere(box_iou(heads.boxes, others.boxes) > RIVAL_IOU):
        weaker, stronger = sorted((heads.scores[head], others.scores[other]))
        strength = weaker / stronger * min(1, stronger / max(thresholds.confidence[HEAD], 1e-6))
        reason = f"The model cannot tell a bare head from a {others.labels[other]}."
        yield Hardness(float(strength), reason, heads.boxes[head])


def bare_heads(detections: Detections) -> Iterator[Hardness]:
    """A reported bare head is either the rare class or a false alarm, and both are worth a label."""
    for box in detections.named(HEAD).boxes:
        yield Hardness(BARE_HEAD, "The model sees a bare head, which is rare.", box)


def missed_movement(arrivals: Floats, detections: Detections) -> Iterator[Hardness]:
    """Something shaped like a person came into view, away from the body under every detected head or helmet."""
    sizes = detections.boxes[:, 2:] - detections.boxes[:, :2]
    bodies = detections.boxes + np.tile(sizes, 2) * BODY
    unexplained = arrivals[~box_intersection(arrivals, bodies).any(axis=1)]
    if len(unexplained):
        yield Hardness(MISSED_MOVEMENT, "Something moved where the model sees nobody.", unexplained[0])


def unsteady_tracks(tracks: Iterable[Track], times: Sequence[float]) -> Iterator[Hardness]:
    """A person whom the model calls two things, or loses and finds again, within the frames taken at `times`."""
    for track in tracks:
        sightings = [sighting for sighting in track.sightings if sighting.seconds in times]
        labels, seen = {sighting.label for sighting in sightings}, {sighting.seconds for sighting in sightings}
        if HEAD in labels and len(labels) > 1:
            other = min(labels - {HEAD})
            yield Hardness(FLIP, f"One person flips between bare head and {other} from frame to frame.")
        elif seen and any(min(seen) < time < max(seen) and time not in seen for time in times):
            label = sightings[0].label
            yield Hardness(FLICKER * _weight(label), f"A {_plain(label)} flickers: found, lost, then found again.")


def disagreement(detections: Detections, rival: Detections, thresholds: Thresholds) -> Iterator[Hardness]:
    """A box that only one of two models reports. `rival` is the challenger's candidates, and `thresholds` are its."""
    theirs = apply_thresholds(rival, thresholds)
    shared = (box_iou(detections.boxes, theirs.boxes) > RIVAL_IOU) & (detections.labels[:, None] == theirs.labels)
    for who, alone in (("current", detections[~shared.any(axis=1)]), ("newer", theirs[~shared.any(axis=0)])):
        for box, label in zip(alone.boxes, alone.labels, strict=True):
            reason = f"Two models disagree: only the {who} one sees a {_plain(label)}."
            yield Hardness(DISAGREEMENT * _weight(label), reason, box)


def _weight(label: str) -> float:
    return 1 if label == HEAD else OTHER_CLASS_WEIGHT


def _limits(boxes: Detections, thresholds: Thresholds) -> Floats:
    return np.array([thresholds.confidence[label] for label in boxes.labels], dtype=np.float64)


def _plain(label: str) -> str:
    return "bare head" if label == HEAD else label
