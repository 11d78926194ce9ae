"""GHM-C, and the detector's whole loss."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from pipeline.core.settings.training import Ghm, TrainSettings
from pipeline.models.assignment import Targets, assign
from pipeline.models.detector import Predictions


class GhmC(nn.Module):
    """Cross-entropy in which a term counts for less the more terms have an error of its size.

    Its value says little about a model's quality. The counts are a buffer, so checkpoints keep them.
    """

    def __init__(self, settings: Ghm) -> None:
        super().__init__()
        self.settings = settings
        self.counts = nn.Buffer(torch.zeros(settings.bins))

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Both are (N,), the targets from 0 to 1."""
        settings = self.settings
        with torch.no_grad():
            error = (logits.sigmoid() - targets).abs().nan_to_num()
            bins = (error * settings.bins).long().clamp(max=settings.bins - 1)
            seen = torch.bincount(bins, minlength=settings.bins).float()
            averaged = torch.where(self.counts > 0, seen.lerp(self.counts, settings.momentum), seen)
            self.counts.copy_(torch.where(seen > 0, averaged, self.counts))
            weights = self.counts[bins] ** -settings.exponent
            total = (seen > 0).sum() if settings.normalise == "bins" else (weights * targets).sum()
        # A batch of empty scenes has no positives to divide by.
        return functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum") / total.clamp(min=1)


class DetectionLoss(nn.Module):
    """GHM-C on the classes and GIoU on the boxes, in float32."""

    def __init__(self, settings: TrainSettings) -> None:
        super().__init__()
        self.ghm = GhmC(settings.ghm)
        self.box_weight = settings.box_weight
        self.soft = settings.soft

    def forward(self, predictions: Predictions, targets: Sequence[Targets]) -> tuple[Tensor, Tensor]:
        """The class loss and the weighted box loss."""
        logits, boxes, anchors = predictions
        assigned = [assign(logits[index], boxes[index], anchors, truth) for index, truth in enumerate(targets)]
        quality, true_boxes, counted = (torch.stack(column) for column in zip(*assigned, strict=True))
        if not self.soft:
            quality = (quality > 0).float()
        weights = quality.sum(-1)
        positive = weights > 0
        misfit = generalized_box_iou_loss(boxes[positive], true_boxes[positive])
        box_loss = (misfit * weights[positive]).sum() / weights.sum().clamp(min=1)
        return self.ghm(logits[counted], quality[counted]), self.box_weight * box_loss
