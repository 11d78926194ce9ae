"""COCO's greedy matching of boxes to the truth, for many variants of a setting in one pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.core.detections import UNSURE, Detections, Floats, box_area, box_intersection, box_iou
from pipeline.core.samples import Sample

Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]

MATCH_IOU = 0.5
MAX_DETECTIONS = 100
"""COCO scores this many boxes a frame and class."""
FALSE_ALARM = -1
IGNORED = -2


def crowd_of(label: str) -> str:
    """The label of a region that, like COCO's `iscrowd`, is `unsure` for one class only."""
    return f"{UNSURE} {label}"


def ranked(detections: Detections, label: str) -> Detections:
    """One class's boxes, best first; equal scores keep their order."""
    rows = np.flatnonzero(detections.labels == label)
    return detections[rows[np.argsort(-detections.scores[rows], kind="stable")]]


def match(boxes: Floats, truth: Detections, label: str, needed: Floats, reported: Flags | None = None) -> Integers:
    """Match N boxes, best first, in V variants that each need an IoU (V,) and report some of the boxes (N, V).

    Returns (N, V): an index into `truth.named(label)`, `FALSE_ALARM`, or `IGNORED` for a box that is not reported or
    lies in an `unsure` region. A box's outcome never depends on worse ones, so it holds at every confidence.
    """
    waiting = np.ones((len(boxes), len(needed)), dtype=bool) if reported is None else reported.copy()
    outcomes = np.full(waiting.shape, IGNORED)
    if not len(boxes):
        return outcomes
    iou = box_iou(boxes, truth.boxes[truth.labels == label])
    free = np.ones((iou.shape[1], len(needed)), dtype=bool)
    rows, targets = np.nonzero(iou >= needed.min())
    order = np.lexsort((-targets, -iou[rows, targets], rows))  # of two equal overlaps, COCO takes the later target
    rows, targets = rows[order], targets[order]
    for row, target, close in zip(rows.tolist(), targets.tolist(), iou[rows, targets, None] >= needed, strict=True):
        taken = close & waiting[row] & free[target]
        outcomes[row, taken] = target
        waiting[row] ^= taken
        free[target] ^= taken

    regions = truth.boxes[(truth.labels == UNSURE) | (truth.labels == crowd_of(label))]
    if len(regions):
        inside = box_intersection(boxes, regions).max(axis=1) / np.maximum(box_area(boxes), 1e-12)
        waiting &= inside[:, None] < needed
    outcomes[waiting] = FALSE_ALARM
    return outcomes


def frame_weights(samples: Sequence[Sample], label: str) -> Floats:
    """How many frames each stands for; 0 where the class was not looked for.

    A drill's frame was not drawn. It weighs as its plant's mean drawn frame, or one of those would outweigh a drill.
    """
    weights = np.array([1 / sample.probability for sample in samples])
    drills = np.array([sample.drill for sample in samples], dtype=bool)
    plants = np.array([sample.plant or "" for sample in samples], dtype=np.str_)
    for plant in np.unique(plants[drills]):
        peers = ~drills & (plants == plant)
        if not peers.any():
            peers = ~drills
        weights[drills & (plants == plant)] = weights[peers].mean() if peers.any() else 1
    return np.where([label in sample.covers for sample in samples], weights, 0.0)


def rate_weights(samples: Sequence[Sample], label: str) -> Floats:
    """`frame_weights` for a rate per frame. Drills are far busier than a plant's day, so they weigh nothing."""
    return frame_weights(samples, label) * [not sample.drill for sample in samples]


def group_numbers(samples: Sequence[Sample]) -> Integers:
    """Each frame's group, numbered from 0. Two plants never share one."""
    numbers: dict[tuple[str | None, str], int] = {}
    return np.array([numbers.setdefault((one.plant, one.group), len(numbers)) for one in samples], dtype=np.int64)


@dataclass(frozen=True)
class Tally:
    """How N boxes of one class, best first over F frames, fared in V variants."""

    scores: Floats
    frames: Integers
    """(N,): the frame that each box is on."""
    hits: Flags
    """(V, N)."""
    false_alarms: Flags
    """(V, N)."""
    targets: Floats
    """(F,): the true boxes on each frame."""
    weights: Floats
    """(F,): see `frame_weights`."""


def tally(
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    label: str,
    needed: Floats,
    report: Callable[[Floats], Flags] | None = None,
) -> Tally:
    """Match every frame. `report` says which of a frame's ranked boxes each variant reports; by default, all."""
    weights = frame_weights(samples, label)
    targets = np.array([np.count_nonzero(sample.truth.labels == label) for sample in samples], dtype=np.float64)
    nothing = np.zeros((0, len(needed)), dtype=bool)
    scores, frames, hits, false_alarms = [np.zeros(0)], [np.zeros(0, dtype=np.int64)], [nothing], [nothing]
    for frame, (sample, on_frame) in enumerate(zip(samples, detections, strict=True)):
        found = ranked(on_frame, label)
        if not weights[frame] or not len(found):
            continue
        reported = report(found.boxes) if report else np.ones((len(found), len(needed)), dtype=bool)
        if len(found) > MAX_DETECTIONS:
            reported &= reported.cumsum(axis=0) <= MAX_DETECTIONS
        rows = np.flatnonzero(reported.any(axis=1))
        outcomes = match(found.boxes[rows], sample.truth, label, needed, reported[rows])
        scores.append(found.scores[rows])
        frames.append(np.full(len(rows), frame))
        hits.append(outcomes >= 0)
        false_alarms.append(outcomes == FALSE_ALARM)
    order = np.argsort(-np.concatenate(scores), kind="stable")
    return Tally(
        scores=np.concatenate(scores)[order],
        frames=np.concatenate(frames)[order],
        hits=np.ascontiguousarray(np.concatenate(hits)[order].T),
        false_alarms=np.ascontiguousarray(np.concatenate(false_alarms)[order].T),
        targets=targets,
        weights=weights,
    )
