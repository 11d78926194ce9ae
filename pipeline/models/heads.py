"""The class and box heads."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.models.layers import separable_convolution


class Head(nn.Module):
    """Convolutions shared by all levels, with batch norm per level. Gives (B, locations, outputs), finest first."""

    def __init__(self, width: int, depth: int, levels: int, outputs: int, bias: float = 0.0) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(separable_convolution(width, width) for _ in range(depth))
        self.norms = nn.ModuleList(nn.ModuleList(nn.BatchNorm2d(width) for _ in range(depth)) for _ in range(levels))
        self.output = nn.Conv2d(width, outputs, 1)
        nn.init.normal_(self.output.weight, std=0.01)
        nn.init.constant_(cast(Tensor, self.output.bias), bias)

    def forward(self, features: list[Tensor]) -> Tensor:
        rows = []
        for feature, norms in zip(features, self.norms, strict=True):
            for convolution, norm in zip(self.convolutions, cast(nn.ModuleList, norms), strict=True):
                feature = functional.silu(norm(convolution(feature)))
            rows.append(self.output(feature).permute(0, 2, 3, 1).flatten(1, 2))
        return torch.cat(rows, dim=1).float()
