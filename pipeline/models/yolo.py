"""YOLOv3 and YOLOv5: three anchors per location, each with a box, an objectness and class scores."""

import math
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from pipeline.core.settings.training import ModelSettings
from pipeline.models.anchors import PER_LEVEL, published_anchors
from pipeline.models.attention import ContextAttention, SelfAttention
from pipeline.models.layers import Units, channels_first, locations
from pipeline.models.necks import Yolov3Neck, Yolov5Neck
from pipeline.models.staged import Staged

PRIOR = 0.002


class YoloPredictions(NamedTuple):
    """For A anchors over all levels."""

    objectness: Tensor
    """(B, A) logits."""
    logits: Tensor
    """(B, A, classes): which class, if there is an object."""
    boxes: Tensor
    """(B, A, 4), xyxy in pixels."""
    anchors: Tensor
    """(A, 5): centre x, centre y, stride, width, height."""

    @property
    def scores(self) -> Tensor:
        """(B, A, classes), from 0 to 1."""
        return self.objectness.sigmoid()[..., None] * self.logits.sigmoid()


class Yolo(nn.Module):
    """Takes uint8 RGB, (B, H, W, 3), with sides that are multiples of 32."""

    def __init__(self, settings: ModelSettings, classes: tuple[str, ...], backbone: Staged) -> None:
        super().__init__()
        self.settings, self.classes, self.backbone = settings, classes, backbone
        yolo, channels = settings.yolo, backbone.channels
        self.attention = nn.ModuleList(SelfAttention(n) if yolo.self_attention else nn.Identity() for n in channels)
        self.context = ContextAttention(channels[-1], Units(settings.activation)) if yolo.ac_fpn else nn.Identity()
        self.neck = (Yolov3Neck if settings.neck == "yolov3" else Yolov5Neck)(channels, settings)
        self.box_head = nn.ModuleList(nn.Conv2d(count, 5 * PER_LEVEL, 1) for count in self.neck.channels)
        # A class's rows lie together, so that a warm start can match them by name.
        self.class_head = nn.ModuleList(nn.Conv2d(count, len(classes) * PER_LEVEL, 1) for count in self.neck.channels)
        for head in self.box_head:
            nn.init.normal_(cast(Tensor, head.weight), std=0.01)
            nn.init.zeros_(cast(Tensor, head.bias))[4 * PER_LEVEL :].data.fill_(math.log(PRIOR / (1 - PRIOR)))
        self.sizes = nn.Buffer(torch.from_numpy(published_anchors(PER_LEVEL * len(channels))).float())
        """The anchors' widths and heights, smallest first."""

    def forward(self, images: Tensor) -> YoloPredictions:
        taps = [attend(tap) for attend, tap in zip(self.attention, self.backbone(channels_first(images)), strict=True)]
        features = self.neck([*taps[:-1], self.context(taps[-1])])
        anchors = torch.cat([self._anchors(feature, level, len(features)) for level, feature in enumerate(features)])
        raw, logits = _rows(self.box_head, features, 5), _rows(self.class_head, features, len(self.classes))
        if self.settings.neck == "yolov3":
            shift, growth = raw[..., :2].sigmoid() - 0.5, raw[..., 2:4].clamp(-4, 4).exp()
        else:
            shift, growth = 2 * raw[..., :2].sigmoid() - 1, (2 * raw[..., 2:4].sigmoid()).square()
        centre, half = anchors[:, :2] + shift * anchors[:, 2:3], growth * anchors[:, 3:] / 2
        return YoloPredictions(raw[..., 4], logits, torch.cat([centre - half, centre + half], -1), anchors)

    def _anchors(self, feature: Tensor, level: int, levels: int) -> Tensor:
        cells = locations(feature, 64 >> levels << level)
        sizes = self.sizes[level * PER_LEVEL : (level + 1) * PER_LEVEL]
        return torch.cat([torch.cat([cells, size.expand_as(cells[:, :2])], 1) for size in sizes])


def _rows(heads: nn.ModuleList, features: list[Tensor], outputs: int) -> Tensor:
    """(B, A, outputs): level by level, then anchor by anchor, then cell by cell."""
    pairs = zip(heads, features, strict=True)
    rows = [head(feature).reshape(feature.shape[0], outputs, -1) for head, feature in pairs]
    return torch.cat(rows, 2).transpose(1, 2).float()
