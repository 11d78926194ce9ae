"""GHM-C, and the detector's whole loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.core.settings.training import Ghm, TrainSettings
from pipeline.models.assignment import Targets, assign
from pipeline.models.box_losses import misfit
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
        return functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum") / total.clamp(
            min=1
        )


def focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Focal loss for targets from 0 to 1, per unit of target."""
    terms = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return (terms * (logits.sigmoid() - targets).square()).sum() / targets.sum().clamp(min=1)


def weighted_misfit(settings: TrainSettings, boxes: Tensor, truth: Tensor, anchors: Tensor, weights: Tensor) -> Tensor:
    """The box loss of a batch: the mean over the (B, A) locations by their `weights`, times `box_weight`."""
    positive = weights > 0
    truth = truth[positive]
    terms = misfit(settings.box_loss, boxes[positive], truth, anchors[positive.nonzero()[:, 1], 2:3])
    if settings.favour_small:
        terms = terms * (2 - (truth[:, 2:] - truth[:, :2]).prod(1) / settings.crop**2)
    return settings.box_weight * ((terms * weights[positive]).sum() / weights.sum().clamp(min=1))


class DetectionLoss(nn.Module):
    """GHM-C or focal loss on the classes and the chosen loss on the boxes, in float32."""

    def __init__(self, settings: TrainSettings) -> None:
        super().__init__()
        self.settings = settings
        self.class_loss = GhmC(settings.ghm) if settings.class_loss == "ghm" else focal_loss

    def forward(self, predictions: Predictions, targets: Targets) -> tuple[Tensor, Tensor]:
        """The weighted class and box losses."""
        logits, boxes, anchors = predictions
        quality, true_boxes, counted = assign(logits, boxes, anchors, targets)
        box_loss = weighted_misfit(self.settings, boxes, true_boxes, anchors, quality.sum(-1))
        class_loss = self.class_loss(logits[counted], quality[counted])
        return self.settings.class_weight * class_loss, box_loss
