"""EfficientDet with one anchor per location."""

import math
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pipeline.core.settings.training import ModelSettings
from pipeline.models.backbone import Backbone
from pipeline.models.heads import Head
from pipeline.models.pyramid import Pyramid

ANCHOR_SCALE = 4
"""An anchor's side, in strides. Heads are nearly square, so one shape serves."""
PRIOR = 0.01


class Predictions(NamedTuple):
    """For A locations over all levels."""

    logits: Tensor
    """(B, A, classes)."""
    boxes: Tensor
    """(B, A, 4), xyxy in pixels."""
    anchors: Tensor
    """(A, 3): centre x, centre y, stride."""


class EfficientDet(nn.Module):
    """Takes uint8 RGB, (B, H, W, 3), with sides that are multiples of 32."""

    def __init__(
        self,
        settings: ModelSettings,
        classes: tuple[str, ...],
        pretrained: bool | Path = False,
        typical: Tensor | None = None,
    ) -> None:
        """`pretrained` downloads the backbone's ImageNet weights, or names a file that holds them.

        To use them without squeeze-excite, give a `typical` batch of pictures too.
        """
        super().__init__()
        self.settings, self.classes = settings, classes
        self.backbone = Backbone(settings, pretrained, None if typical is None else _channels_first(typical))
        self.pyramid = Pyramid(self.backbone.channels, settings)
        self.class_head = Head(settings, self.pyramid.levels, len(classes), bias=math.log(PRIOR / (1 - PRIOR)))
        self.box_head = Head(settings, self.pyramid.levels, 4)

    def forward(self, images: Tensor) -> Predictions:
        features = self.pyramid(self.backbone(_channels_first(images)))
        anchors = torch.cat([_anchors(feature, 8 << level) for level, feature in enumerate(features)])
        offsets, stride = self.box_head(features), anchors[:, 2:]
        centre = anchors[:, :2] + offsets[..., :2] * stride
        half = offsets[..., 2:].clamp(max=4).exp() * (stride * (ANCHOR_SCALE / 2))
        return Predictions(self.class_head(features), torch.cat([centre - half, centre + half], dim=-1), anchors)


def _channels_first(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2).float()


def _anchors(feature: Tensor, stride: int) -> Tensor:
    rows, columns = (torch.arange(size, device=feature.device) for size in feature.shape[2:])
    y, x = (axis.flatten().float() for axis in torch.meshgrid(rows, columns, indexing="ij"))
    return torch.stack([x + 0.5, y + 0.5, torch.ones_like(x)], dim=1) * stride
