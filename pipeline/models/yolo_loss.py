"""YOLO's assignment by anchor shape, and its loss."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou

from pipeline.core.settings.training import TrainSettings
from pipeline.models.assignment import Targets, counted_classes
from pipeline.models.losses import weighted_misfit
from pipeline.models.yolo import YoloPredictions

MAX_RATIO = 4
"""YOLOv5's anchors answer for boxes whose sides are within this factor of their own."""
EXCUSED_IOU = 0.7
"""YOLOv3 does not punish another anchor that fits a true box this well. At 0.5, such boxes can outlive NMS."""


class Matches(NamedTuple):
    """For the A anchors of one picture."""

    aim: Tensor
    """(A,): the objectness that each should give. 0 on the background."""
    boxes: Tensor
    """(A, 4), meaningful where the aim is above 0."""
    classes: Tensor
    """(A,): -1 where no class is learnt."""
    counted: Tensor
    """(A, classes) booleans."""


@torch.no_grad()
def match_anchors(boxes: Tensor, anchors: Tensor, targets: Targets, *, neighbours: bool) -> Matches:
    """Give each true box the best-shaped anchor of the cells that hold its centre, as YOLOv3 does.

    With `neighbours` it also gets all of a like shape, there and in the two nearest cells, as in YOLOv5.
    """
    counted, aim = counted_classes(targets, anchors[:, :2]), torch.zeros_like(anchors[:, 0])
    if not len(targets.boxes):
        return Matches(aim, torch.zeros_like(boxes), aim.long() - 1, counted)

    truth, shapes = targets.boxes[:, None], anchors[:, 3:]
    sides, offset = truth[..., 2:] - truth[..., :2], (truth[..., :2] + truth[..., 2:]) / 2 - anchors[:, :2]
    distance = offset.abs() / anchors[:, 2:3]
    shared = torch.minimum(sides, shapes).prod(-1)
    likeness = shared / (sides.prod(-1) + shapes.prod(-1) - shared)
    best = (likeness * (distance <= 0.5).all(-1)).argmax(1, keepdim=True)
    chosen = torch.zeros_like(likeness, dtype=torch.bool).scatter_(1, best, True)
    iou = box_iou(targets.boxes, boxes)
    if neighbours:
        alike = torch.maximum(sides / shapes, shapes / sides).amax(-1) < MAX_RATIO
        chosen |= alike & (distance.amin(-1) <= 0.5) & (distance.amax(-1) < 1)
    positive, owner = chosen.any(0), (likeness * chosen).argmax(0)
    classes = torch.where(positive, targets.classes[owner], -1)
    if neighbours:
        aim = iou.gather(0, owner[None])[0].clamp(min=1e-2) * positive
    else:
        excused = (iou.amax(0) >= EXCUSED_IOU) & ~positive
        aim, counted = positive.float(), counted & ~excused[:, None]
        # An excused anchor may grow confident, and must not then call a helmet a bare head.
        classes = torch.where(excused, targets.classes[iou.argmax(0)], classes)
    return Matches(aim, targets.boxes[owner], classes, counted | positive[:, None])


class YoloLoss(nn.Module):
    """Cross-entropy on the objectness and the classes, and the chosen loss on the boxes, per matched anchor."""

    def __init__(self, settings: TrainSettings, *, neighbours: bool) -> None:
        super().__init__()
        self.settings, self.neighbours = settings, neighbours

    def forward(self, predictions: YoloPredictions, targets: Sequence[Targets]) -> tuple[Tensor, Tensor]:
        """The weighted class and box losses. The first includes the objectness."""
        objectness, logits, boxes, anchors = predictions
        pairs = zip(boxes, targets, strict=True)
        matched = [match_anchors(own, anchors, truth, neighbours=self.neighbours) for own, truth in pairs]
        aim, true_boxes, classes, counted = (torch.stack(column) for column in zip(*matched, strict=True))
        positive, settings = aim > 0, self.settings

        present = functional.binary_cross_entropy_with_logits(objectness, aim, reduction="none")
        # Where a class was not looked for there may well be an object, so only the others' scores must be low.
        absent = -(torch.log1p(-predictions.scores.clamp(max=1 - 1e-6)) * counted).sum(-1)
        terms = torch.where(counted.all(-1), present, absent) * torch.where(positive, 1, settings.empty_weight)
        named = classes >= 0
        wanted = functional.one_hot(classes[named], logits.shape[-1]).float()
        naming = functional.binary_cross_entropy_with_logits(logits[named], wanted, reduction="sum")
        class_loss = terms.sum() / positive.sum().clamp(min=1) + naming / named.sum().clamp(min=1)
        return settings.class_weight * class_loss, weighted_misfit(
            settings, boxes, true_boxes, anchors, positive.float()
        )
