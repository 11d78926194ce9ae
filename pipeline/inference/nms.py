"""Per-class non-maximum suppression, plain or by DIoU."""

import numpy as np

from pipeline.core.detections import Detections, Floats, box_iou
from pipeline.inference.bundle import NmsKind, Thresholds


def overlap(first: Floats, second: Floats, kind: NmsKind) -> Floats:
    """What NMS compares with its threshold, (N, M).

    DIoU is IoU less the squared distance between centres over the enclosing box's squared diagonal.
    """
    iou = box_iou(first, second)
    if kind == "plain":
        return iou
    rows, columns = first.T[:, :, None], second.T[:, None].copy()  # NumPy is slow along a last axis of two
    between = (rows[:2] + rows[2:] - columns[:2] - columns[2:]) / 2
    diagonal = np.maximum(rows[2:], columns[2:]) - np.minimum(rows[:2], columns[:2])
    penalty: Floats = (between**2).sum(0) / np.maximum((diagonal**2).sum(0), 1e-12)
    return iou - penalty


def suppress(candidates: Detections, iou: float, kind: NmsKind = "plain") -> Detections:
    """Drop each box that overlaps a kept, better one of its class by more than `iou`. The rest come best first."""
    ranked = candidates[np.argsort(-candidates.scores, kind="stable")]
    rivals = (overlap(ranked.boxes, ranked.boxes, kind) > iou) & (ranked.labels[:, None] == ranked.labels)
    kept = np.ones(len(ranked), dtype=bool)
    for index in range(len(ranked)):
        if kept[index]:
            kept[index + 1 :] &= ~rivals[index, index + 1 :]
    return ranked[kept]


def apply_thresholds(candidates: Detections, thresholds: Thresholds) -> Detections:
    """The detections that a bundle with these thresholds reports."""
    floors = np.array([thresholds.confidence[label] for label in candidates.labels])
    return suppress(candidates[candidates.scores >= floors], thresholds.iou, thresholds.nms)
