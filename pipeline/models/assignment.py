"""Which locations answer for which true box."""

from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import box_iou

POSITIVES_PER_BOX = 7
RADIUS = 2.5
"""In strides from the box's centre."""


class Targets(NamedTuple):
    """The truth on one training picture."""

    boxes: Tensor
    """(N, 4)."""
    classes: Tensor
    """(N,) indices."""
    ignored: Tensor
    """(K, 4) regions where finding something is not an error."""
    ignored_classes: Tensor
    """(K, classes) booleans: the classes that each region excuses."""


class Assignment(NamedTuple):
    """For the A locations of one picture."""

    quality: Tensor
    """(A, classes): the score that each location should give. 0 on the background."""
    boxes: Tensor
    """(A, 4), meaningful where the quality is above 0."""
    counted: Tensor
    """(A, classes) booleans."""


@torch.no_grad()
def assign(logits: Tensor, boxes: Tensor, anchors: Tensor, targets: Targets) -> Assignment:
    """Give each true box the nearby locations that already predict it best (task-aligned assignment)."""
    points, strides = anchors[:, :2], anchors[:, 2:]
    counted = counted_classes(targets, points)
    quality = torch.zeros_like(logits)
    if not len(targets.boxes):
        return Assignment(quality, torch.zeros_like(boxes), counted)

    distance = ((targets.boxes[:, None, :2] + targets.boxes[:, None, 2:]) / 2 - points).abs()
    near = _contains(targets.boxes, points) & (distance < RADIUS * strides).all(-1)
    near.scatter_(1, distance.sum(-1).argmin(1, keepdim=True), True)  # a tiny box may hold no location
    iou = box_iou(targets.boxes, boxes).clamp(min=1e-2) * near
    fit = logits.sigmoid().T[targets.classes].clamp(min=1e-6).sqrt() * iou**4
    chosen = torch.zeros_like(near).scatter_(1, fit.topk(POSITIVES_PER_BOX).indices, True) & near
    owner = (iou * chosen).argmax(0)
    chosen &= owner == torch.arange(len(chosen), device=owner.device)[:, None]

    # The best location of each box aims at the best IoU that any of them reaches; the others at less.
    fit = fit * chosen
    aim = fit / fit.amax(1, keepdim=True).clamp(min=1e-20) * (iou * chosen).amax(1, keepdim=True)
    quality.scatter_(1, targets.classes[owner][:, None], aim.amax(0)[:, None])
    return Assignment(quality, targets.boxes[owner], counted | (quality > 0))


def counted_classes(targets: Targets, points: Tensor) -> Tensor:
    """(A, classes) booleans: whether no ignored region excuses a class at a point."""
    return ~(_contains(targets.ignored, points)[..., None] & targets.ignored_classes[:, None]).any(0)


def _contains(boxes: Tensor, points: Tensor) -> Tensor:
    return ((points >= boxes[:, None, :2]) & (points <= boxes[:, None, 2:])).all(-1)
