"""Comparing two sets of boxes on one frame."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from pipeline.core.detections import UNSURE, Detections, box_iou

SAME_BOX_IOU = 0.5

Mask = NDArray[np.bool_]


def match(first: Detections, second: Detections) -> tuple[Mask, Mask]:
    """Which boxes of each have a partner in the other: one to one, with the same label, the closest pairs first."""
    overlap = box_iou(first.boxes, second.boxes) * (first.labels[:, None] == second.labels)
    in_first, in_second = np.zeros(len(first), bool), np.zeros(len(second), bool)
    for row, column in sorted(np.argwhere(overlap >= SAME_BOX_IOU), key=lambda pair: -overlap[tuple(pair)]):
        if not (in_first[row] or in_second[column]):
            in_first[row] = in_second[column] = True
    return in_first, in_second


def agree(first: Detections, second: Detections) -> bool:
    """Whether every box of either has a partner in the other."""
    return all(matched.all() for matched in match(first, second))


def with_disputes(label: Detections, others: Iterable[Detections]) -> Detections:
    """`label`, with `unsure` wherever it or one of the others has a box without a partner."""
    disputed, lacking = np.zeros(len(label), bool), []
    for other in others:
        in_label, in_other = match(label, other)
        disputed |= ~in_label
        lacking.append(other[~in_other])
    return mark_unsure(label, disputed, lacking)


def mark_unsure(label: Detections, disputed: Mask, extra: Iterable[Detections]) -> Detections:
    """`label` with its `disputed` boxes turned to `unsure`, and an `unsure` box for each extra one that those miss."""
    boxes, labels = label.boxes, np.where(disputed, UNSURE, label.labels)
    for found in extra:
        shown = (box_iou(found.boxes, boxes[labels == UNSURE]) >= SAME_BOX_IOU).any(axis=1)
        boxes = np.concatenate([boxes, found.boxes[~shown]])
        labels = np.concatenate([labels, np.full((~shown).sum(), UNSURE)])
    return Detections.of(boxes, labels)
