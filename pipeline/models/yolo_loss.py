"""YOLO's assignment by anchor shape, and its loss."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou

from pipeline.core.settings.training import TrainSettings
from pipeline.models.assignment import NO_CLASS, Targets, counted_classes
from pipeline.models.losses import weighted_misfit
from pipeline.models.yolo import YoloPredictions

MAX_RATIO = 4
"""YOLOv5's anchors answer for boxes whose sides are within this factor of their own."""
EXCUSED_IOU = 0.7
"""YOLOv3 does not punish another anchor that fits a true box this well. At 0.5, such boxes can outlive NMS."""


class Matches(NamedTuple):
    """For the A anchors of B pictures."""

    aim: Tensor
    """(B, A): the objectness that each should give. 0 on the background."""
    boxes: Tensor
    """(B, A, 4), meaningful where the aim is above 0."""
    classes: Tensor
    """(B, A): `NO_CLASS` where no class is learnt."""
    counted: Tensor
    """(B, A, classes) booleans."""


@torch.no_grad()
def match_anchors(boxes: Tensor, anchors: Tensor, targets: Targets, *, neighbours: bool) -> Matches:
    """Give each true box the best-shaped anchor of the cells that hold its centre, as YOLOv3 does.

    With `neighbours` it also gets all of a like shape, there and in the two nearest cells, as in YOLOv5.
    """
    truth, shapes, counted = targets.boxes[:, :, None], anchors[:, 3:], counted_classes(targets, anchors)
    sides, offset = truth[..., 2:] - truth[..., :2], (truth[..., :2] + truth[..., 2:]) / 2 - anchors[:, :2]
    nearer, further = _in_order(offset.abs() / anchors[:, 2:3])
    shared = torch.mul(*torch.minimum(sides, shapes).unbind(-1))
    likeness = shared / (sides.prod(-1) + shapes.prod(-1) - shared)
    best = (likeness * (further <= 0.5)).argmax(2, keepdim=True)
    chosen = torch.zeros_like(likeness, dtype=torch.bool).scatter_(2, best, True)
    if neighbours:
        least, most = _in_order(sides / shapes)
        chosen |= (least > 1 / MAX_RATIO) & (most < MAX_RATIO) & (nearer <= 0.5) & (further < 1)
    chosen &= targets.real
    iou = box_iou(targets.boxes, boxes) * targets.real
    positive, owner = chosen.any(1), (likeness * chosen).max(1).indices
    true_boxes, classes = targets.owned_by(owner)
    classes = torch.where(positive, classes, NO_CLASS)
    if neighbours:
        aim = iou.gather(1, owner[:, None])[:, 0].clamp(min=1e-2) * positive
    else:
        overlap, closest = iou.max(1)
        excused = (overlap >= EXCUSED_IOU) & ~positive
        aim, counted = positive.float(), counted & ~excused[..., None]
        # An excused anchor may grow confident, and must not then call a helmet a bare head.
        classes = torch.where(excused, targets.classes.gather(1, closest), classes)
    return Matches(aim, true_boxes, classes, counted | positive[..., None])


def _in_order(pairs: Tensor) -> tuple[Tensor, Tensor]:
    return torch.minimum(*pairs.unbind(-1)), torch.maximum(*pairs.unbind(-1))


class YoloLoss(nn.Module):
    """Cross-entropy on the objectness and the classes, and the chosen loss on the boxes, per matched anchor."""

    def __init__(self, settings: TrainSettings, *, neighbours: bool) -> None:
        super().__init__()
        self.settings, self.neighbours = settings, neighbours

    def forward(self, predictions: YoloPredictions, targets: Targets) -> tuple[Tensor, Tensor]:
        """The weighted class and box losses. The first includes the objectness."""
        objectness, logits, boxes, anchors = predictions
        aim, true_boxes, classes, counted = match_anchors(boxes, anchors, targets, neighbours=self.neighbours)
        positive, settings = aim > 0, self.settings

        present = functional.binary_cross_entropy_with_logits(objectness, aim, reduction="none")
        # Where a class was not looked for there may well be an object, so only the others' scores must be low.
        absent = -(torch.log1p(-predictions.scores.clamp(max=1 - 1e-6)) * counted).sum(-1)
        terms = torch.where(counted.all(-1), present, absent) * torch.where(positive, 1, settings.empty_weight)
        named = classes != NO_CLASS
        wanted = functional.one_hot(classes[named], logits.shape[-1]).float()
        naming = functional.binary_cross_entropy_with_logits(logits[named], wanted, reduction="sum")
        class_loss = terms.sum() / positive.sum().clamp(min=1) + naming / named.sum().clamp(min=1)
        return settings.class_weight * class_loss, weighted_misfit(
            settings, boxes, true_boxes, anchors, positive.float()
        )
