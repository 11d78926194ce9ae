"""Average precision as COCO defines it, with each frame weighted by the inverse of its sampling probability."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.core.detections import Detections, Floats
from pipeline.core.samples import Sample
from pipeline.evaluation.matching import Tally, tally

COCO_IOUS = np.linspace(0.5, 0.95, 10)
RECALL_POINTS = np.linspace(0, 1, 101)
EVERY_SCORE = np.array([-np.inf])


@dataclass(frozen=True)
class ClassPrecision:
    """One class's AP at IoU 0.5, and its mean over IoU 0.5 to 0.95."""

    ap50: float
    ap: float


@dataclass(frozen=True)
class AveragePrecision:
    """Means over the classes that have a true box; 0 if none has."""

    ap50: float
    ap: float
    classes: dict[str, ClassPrecision]


def average_precision(
    samples: Sequence[Sample], detections: Sequence[Detections], classes: Iterable[str]
) -> AveragePrecision:
    """Score one `Detections` per sample, after NMS. A box in an `unsure` region is neither right nor wrong."""
    scored = {}
    for label in classes:
        counted = tally(samples, detections, label, COCO_IOUS)
        if counted.targets @ counted.weights:
            areas = precision_areas(counted, EVERY_SCORE)[0]
            scored[label] = ClassPrecision(float(areas[0]), float(areas.mean()))
    count = max(1, len(scored))
    return AveragePrecision(
        sum(one.ap50 for one in scored.values()) / count, sum(one.ap for one in scored.values()) / count, scored
    )


def precision_areas(counted: Tally, confidences: Floats) -> Floats:
    """COCO's 101-point AP of the boxes that score at least each confidence, in each variant: (C, V)."""
    areas = np.zeros((len(confidences), len(counted.hits)))
    total, weights = counted.targets @ counted.weights, counted.weights[counted.frames]
    lengths = np.searchsorted(-counted.scores, -confidences, side="right")
    for variant, (hits, false_alarms) in enumerate(zip(counted.hits, counted.false_alarms, strict=True)):
        # Precision peaks at hits, so only they matter.
        rows = np.flatnonzero(hits & (weights > 0))
        if not len(rows):
            continue
        right = weights[rows].cumsum()
        precision = right / (right + (weights * false_alarms).cumsum()[rows])
        # Rounded, or summing weights in another order could leave a full recall just short of 1.
        starts = np.searchsorted((right / total).round(12), RECALL_POINTS)
        starts, ends = starts[starts < len(rows)], np.searchsorted(rows, lengths)
        # A recall point scores the best precision from its start to a confidence's end: a few stretches serve all.
        edges = np.union1d(starts, ends[ends < len(rows)])
        peaks = np.where(edges < ends[:, None], np.maximum.reduceat(precision, edges), 0)
        envelope = np.maximum.accumulate(peaks[:, ::-1], axis=1)[:, ::-1]
        areas[:, variant] = envelope[:, np.searchsorted(edges, starts)].sum(axis=1) / len(RECALL_POINTS)
    return areas
