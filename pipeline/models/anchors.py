"""YOLO's anchors: the published ones, or clusters of the train boxes' sizes."""

import numpy as np

from pipeline.core.detections import Floats, box_iou
from pipeline.core.settings.training import AnchorRule
from pipeline.inference.nms import overlap

PER_LEVEL = 3
COCO = np.array([[10, 13], [16, 30], [33, 23], [30, 61], [62, 45], [59, 119], [116, 90], [156, 198], [373, 326]], float)
MAX_ROUNDS = 100


def published_anchors(count: int) -> Floats:
    """YOLOv3's nine. A fourth level gets the smallest three at half their size."""
    return np.concatenate([COCO[:PER_LEVEL] / 2, COCO])[-count:]


def choose_anchors(sizes: Floats, count: int, rule: AnchorRule) -> Floats:
    """(count, 2) widths and heights for (N, 2) `sizes`, smallest first. It uses no random numbers."""
    if rule == "coco":
        return published_anchors(count)
    sizes = _by_area(sizes.clip(min=1))
    centres = sizes[((np.arange(count) + 0.5) / count * len(sizes)).astype(int)]
    owners = np.full(len(sizes), -1)
    for _ in range(MAX_ROUNDS):
        nearest = _likeness(sizes, centres, rule).argmax(1)
        if (nearest == owners).all():
            break
        owners = nearest
        for index in np.unique(owners):
            members = sizes[owners == index]
            centres[index] = np.median(members, axis=0) if rule == "median" else members.mean(axis=0)
    return _by_area(centres)


def _likeness(sizes: Floats, centres: Floats, rule: AnchorRule) -> Floats:
    if rule == "euclidean":
        return np.asarray(-np.linalg.norm(sizes[:, None] - centres, axis=2))
    # The boxes share a corner. With a shared centre, DIoU would be IoU.
    first, second = (np.pad(each, ((0, 0), (2, 0))) for each in (sizes, centres))
    return overlap(first, second, "diou") if rule == "diou" else box_iou(first, second)


def _by_area(sizes: Floats) -> Floats:
    return sizes[np.argsort(sizes.prod(axis=1), kind="stable")]
