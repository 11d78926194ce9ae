"""Choosing on val the scores from which the cascade trusts a single view."""

from collections.abc import Sequence

import numpy as np

from pipeline.core.detections import HEAD, HELMET, Detections, Floats, box_iou
from pipeline.core.samples import Sample
from pipeline.evaluation.matching import MATCH_IOU
from pipeline.inference.bundle import Thresholds
from pipeline.inference.nms import apply_thresholds

MIN_HEADS = 100
"""Fewer bare heads cannot show that only one in a hundred passes for a helmet."""
MISTAKES_DOUBTED = 0.9
HEADS_TRUSTED_AS_HELMETS = 0.01
STEP = 0.001


def sure_scores(
    samples: Sequence[Sample], candidates: Sequence[Detections], thresholds: Thresholds
) -> dict[str, float]:
    """The lowest `head` score that is never doubted, and the lowest `helmet` score that may clear a worker.

    Empty, so that nobody is cleared, where val is too small to tell.
    """
    detections = [apply_thresholds(found, thresholds) for found in candidates]
    heads = _scores_on(samples, detections, truth=HEAD, called=HEAD)
    helmets = _scores_on(samples, detections, truth=HELMET, called=HELMET)
    if len(heads) < MIN_HEADS or not heads.any() or not helmets.any():
        return {}
    false_alarms = _scores_on(samples, detections, truth=HELMET, called=HEAD)
    missed = _scores_on(samples, detections, truth=HEAD, called=HELMET)
    sure = {
        HEAD: min(_above(false_alarms[false_alarms > 0], MISTAKES_DOUBTED), _typical(heads)),
        # A head that is doubtful in one view fools the next far more often than val's average head does.
        HELMET: max(_above(missed, 1 - HEADS_TRUSTED_AS_HELMETS), _typical(helmets)),
    }
    return {label: round(max(score, thresholds.confidence[label]), 4) for label, score in sure.items()}


def _scores_on(samples: Sequence[Sample], detections: Sequence[Detections], truth: str, called: str) -> Floats:
    """For each true box of one class, the best score that it got as `called`, or 0."""
    scores = [np.zeros(0)]
    for sample, on_frame in zip(samples, detections, strict=True):
        found = on_frame.named(called)
        covered = box_iou(sample.truth.named(truth).boxes, found.boxes) >= MATCH_IOU
        scores.append((covered * found.scores).max(axis=1, initial=0))
    return np.concatenate(scores)


def _typical(scores: Floats) -> float:
    return float(np.median(scores[scores > 0]))


def _above(scores: Floats, share: float) -> float:
    return float(np.quantile(scores, share, method="inverted_cdf")) + STEP if len(scores) else 0.0
