"""The class and box heads."""

from typing import cast

import torch
from torch import Tensor, nn

from pipeline.core.settings.training import ModelSettings
from pipeline.models.layers import ACTIVATIONS, separable_convolution


class Head(nn.Module):
    """Convolutions shared by all levels, with batch norm per level. Gives (B, locations, outputs), finest first."""

    def __init__(self, settings: ModelSettings, levels: int, outputs: int, bias: float = 0.0) -> None:
        super().__init__()
        width, depth = settings.width, settings.head_depth
        self.activation = ACTIVATIONS[settings.activation]()
        self.convolutions = nn.ModuleList(separable_convolution(width, width) for _ in range(depth))
        self.norms = nn.ModuleList(nn.ModuleList(nn.BatchNorm2d(width) for _ in range(depth)) for _ in range(levels))
        self.output = nn.Conv2d(width, outputs, 1)
        nn.init.normal_(self.output.weight, std=0.01)
        nn.init.constant_(cast(Tensor, self.output.bias), bias)

    def forward(self, features: list[Tensor]) -> Tensor:
        rows = []
        for feature, norms in zip(features, self.norms, strict=True):
            for convolution, norm in zip(self.convolutions, cast(nn.ModuleList, norms), strict=True):
                feature = self.activation(norm(convolution(feature)))
            rows.append(self.output(feature).permute(0, 2, 3, 1).flatten(1, 2))
        return torch.cat(rows, dim=1).float()
