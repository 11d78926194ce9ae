"""Every pair of a confidence and an NMS threshold, scored in one pass over the candidates.

NMS and matching both go best first, so a box's fate never depends on worse boxes: raising the confidence only cuts the
tail off one ranked list. All NMS thresholds advance together, as the columns of one array.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pipeline.core.detections import HEAD, Detections, Floats
from pipeline.core.samples import Sample
from pipeline.evaluation.intervals import count_bound
from pipeline.evaluation.matching import (
    MATCH_IOU,
    MAX_DETECTIONS,
    Flags,
    Integers,
    Tally,
    group_numbers,
    rate_weights,
    tally,
)
from pipeline.evaluation.metrics import precision_areas
from pipeline.inference.bundle import NmsKind
from pipeline.inference.nms import overlap

CONFIDENCES = np.arange(1, 100) / 100
IOUS = np.arange(30, 71) / 100
BLOCK = 128


@dataclass(frozen=True)
class ClassGrid:
    """One class's figures in every cell: arrays of (`CONFIDENCES`, variants). Counts are weighted."""

    boxes: int
    """True boxes, unweighted."""
    ap50: Floats
    recall: Floats
    precision: Floats
    false_alarms_per_frame: Floats

    @cached_property
    def f1(self) -> Floats:
        """The harmonic mean of precision and recall."""
        return 2 * self.precision * self.recall / np.maximum(self.precision + self.recall, 1e-12)


@dataclass(frozen=True)
class Grid:
    """A sweep's result."""

    frames: int
    ordinary_frames: int
    """Those that count for false alarms a frame."""
    variants: list[tuple[NmsKind, float]]
    """The NMS of each column: its kind and its threshold."""
    classes: dict[str, ClassGrid]
    false_alarm_bound: Floats
    """The most false `head` boxes per frame that these frames leave plausible in each cell; infinite with none."""
    least_bound: float
    """What that bound would be without any false alarm: no lower budget can be shown to hold."""

    def mean(self, figure: str) -> Floats:
        """A figure of `ClassGrid`, averaged over the classes that have a true box."""
        present = [getattr(one, figure) for one in self.classes.values() if one.boxes]
        return np.mean(present, axis=0) if present else np.zeros_like(self.false_alarm_bound)

    def cells(self) -> list[dict[str, float]]:
        """One JSON-ready row a cell, for a grid of one kind of NMS."""
        ap50, f1, head = self.mean("ap50"), self.mean("f1"), self.classes[HEAD]
        return [
            {
                "confidence": confidence,
                "iou": iou,
                "ap50": float(ap50[row, column]),
                "f1": float(f1[row, column]),
                "head_recall": float(head.recall[row, column]),
                "false_alarms_per_frame": float(head.false_alarms_per_frame[row, column]),
            }
            for row, confidence in enumerate(CONFIDENCES.tolist())
            for column, (_, iou) in enumerate(self.variants)
        ]


def sweep(
    samples: Sequence[Sample],
    candidates: Sequence[Detections],
    classes: Sequence[str],
    kinds: Sequence[NmsKind],
    certainty: float,
) -> Grid:
    """Score boxes from before NMS, one `Detections` per sample. `classes` holds `head`."""
    variants = [(kind, iou) for kind in kinds for iou in IOUS.tolist()]
    needed = np.full(len(variants), MATCH_IOU)
    tallies = {label: tally(samples, candidates, label, needed, partial(_survivors, kinds)) for label in classes}
    ordinary = {label: replace(one, weights=rate_weights(samples, label)) for label, one in tallies.items()}
    grids = {label: _class_grid(tallies[label], ordinary[label]) for label in classes}
    bound, least = _false_alarm_bounds(ordinary[HEAD], group_numbers(samples), certainty)
    return Grid(len(samples), int(np.count_nonzero(ordinary[HEAD].weights)), variants, grids, bound, least)


def _survivors(kinds: Sequence[NmsKind], boxes: Floats) -> Flags:
    return np.hstack([_suppress_at_every_iou(boxes, kind) for kind in kinds])


def _suppress_at_every_iou(boxes: Floats, kind: NmsKind) -> Flags:
    """Which ranked boxes each of `IOUS` keeps, at least up to `MAX_DETECTIONS`. Blocks keep the work linear."""
    kept = np.zeros((len(boxes), len(IOUS)), dtype=bool)
    rivals, counts = np.zeros(0, dtype=np.int64), np.zeros(len(IOUS))
    for start in range(0, len(boxes), BLOCK):
        block = kept[start : start + BLOCK]
        block[:] = counts < MAX_DETECTIONS
        if not block.any():
            break
        rivals = np.concatenate([rivals, np.arange(start, start + len(block))])
        overlaps = overlap(boxes[rivals], boxes[start : start + BLOCK], kind)
        overlaps[rivals[:, None] >= np.arange(start, start + len(block))] = 0
        for position in np.flatnonzero(overlaps.max(axis=1) > IOUS[0]).tolist():
            alive = kept[rivals[position]]
            if np.count_nonzero(alive):
                block &= (overlaps[position, :, None] <= IOUS) | ~alive
        rivals, counts = rivals[kept[rivals].any(axis=1)], counts + block.sum(axis=0)
    return kept


def _class_grid(counted: Tally, ordinary: Tally) -> ClassGrid:
    weights = counted.weights[counted.frames]
    hits = _sum_at_each_confidence(counted.hits, counted.scores, weights.take)
    false_alarms = _sum_at_each_confidence(counted.false_alarms, counted.scores, weights.take)
    everyday = _sum_at_each_confidence(ordinary.false_alarms, ordinary.scores, ordinary.weights[ordinary.frames].take)
    return ClassGrid(
        boxes=int(counted.targets[counted.weights > 0].sum()),
        ap50=precision_areas(counted, CONFIDENCES),
        recall=hits / max(1.0, float(counted.targets @ counted.weights)),
        precision=hits / np.maximum(1, hits + false_alarms),
        false_alarms_per_frame=everyday / max(1.0, ordinary.weights.sum()),
    )


def _sum_at_each_confidence(flags: Flags, scores: Floats, terms: Callable[[Integers], Floats]) -> Floats:
    """(V, N) flags of ranked boxes to (C, V) sums of their `terms`. One variant at a time, which bounds the memory."""
    lengths, sums = np.searchsorted(-scores, -CONFIDENCES, side="right"), []
    for boxes in map(np.flatnonzero, flags):
        sums.append(np.append(0, terms(boxes).cumsum())[boxes.searchsorted(lengths)])
    return np.column_stack(sums)


def _false_alarm_bounds(counted: Tally, groups: Integers, certainty: float) -> tuple[Floats, float]:
    frames = counted.weights.sum()
    if not frames:
        return np.full((len(CONFIDENCES), len(counted.hits)), np.inf), np.inf
    weights, typical = counted.weights[counted.frames], counted.weights @ counted.weights / frames
    summed = partial(_sum_at_each_confidence, counted.false_alarms, counted.scores)
    count, independent = summed(weights.take), summed(np.square(weights).take)

    # The sum over groups of (its count - its share of the whole count)², expanded so that each box adds one term.
    shares, of_box = np.bincount(groups, counted.weights) / frames, groups[counted.frames]
    squares = summed(lambda boxes: _growth_of_squares(weights[boxes], of_box[boxes]))
    crossed = summed((weights * shares[of_box]).take)
    between = squares - 2 * count * crossed + count**2 * (shares @ shares)

    bound = count_bound(count, np.maximum(independent, between), typical, certainty) / frames
    return bound, float(count_bound(np.zeros(1), np.zeros(1), typical, certainty)[0] / frames)


def _growth_of_squares(values: Floats, groups: Integers) -> Floats:
    """What each value, in turn, adds to the square of its group's sum."""
    order, earlier = np.argsort(groups, kind="stable"), np.empty_like(values)
    before = values[order].cumsum() - values[order]
    earlier[order] = before - before[np.searchsorted(groups[order], groups[order])]
    return values * (2 * earlier + values)
