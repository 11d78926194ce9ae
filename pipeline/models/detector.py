"""EfficientDet with one anchor per location."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pipeline.core.settings.training import ModelSettings
from pipeline.models.heads import Head
from pipeline.models.layers import channels_first, locations
from pipeline.models.necks import LightNeck
from pipeline.models.pyramid import Pyramid
from pipeline.models.staged import Staged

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

    @property
    def scores(self) -> Tensor:
        """(B, A, classes), from 0 to 1."""
        return self.logits.sigmoid()


class EfficientDet(nn.Module):
    """Takes uint8 RGB, (B, H, W, 3), with sides that are multiples of 32."""

    def __init__(self, settings: ModelSettings, classes: tuple[str, ...], backbone: Staged) -> None:
        super().__init__()
        self.settings, self.classes, self.backbone = settings, classes, backbone
        self.pyramid = (LightNeck if settings.neck == "light" else Pyramid)(backbone.channels, settings)
        self.class_head = Head(settings, self.pyramid.levels, len(classes), bias=math.log(PRIOR / (1 - PRIOR)))
        self.box_head = Head(settings, self.pyramid.levels, 4)

    def forward(self, images: Tensor) -> Predictions:
        features = self.pyramid(self.backbone(channels_first(images)))
        anchors = torch.cat([locations(feature, 8 << level) for level, feature in enumerate(features)])
        offsets, stride = self.box_head(features), anchors[:, 2:]
        centre = anchors[:, :2] + offsets[..., :2] * stride
        half = offsets[..., 2:].clamp(max=4).exp() * (stride * (ANCHOR_SCALE / 2))
        return Predictions(self.class_head(features), torch.cat([centre - half, centre + half], dim=-1), anchors)
