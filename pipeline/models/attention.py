"""The papers' attention modules. Each keeps its input's shape."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.models.layers import Units

DILATIONS = (3, 6, 12, 18, 24)


class Cbam(nn.Module):
    """Weighs the channels by their mean and peak over the picture, then the places by theirs over the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(4, channels // 16)
        self.channel = nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1))
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, feature: Tensor) -> Tensor:
        mean, peak = feature.mean((2, 3), keepdim=True), feature.amax((2, 3), keepdim=True)
        feature = feature * torch.sigmoid(self.channel(mean) + self.channel(peak))
        summary = torch.cat([feature.mean(1, keepdim=True), feature.amax(1, keepdim=True)], 1)
        return feature * torch.sigmoid(self.spatial(summary))


class SelfAttention(nn.Module):
    """A non-local block, then channel attention by a 1-D convolution, then a sum with the input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(channels, 3 * (channels // 2), 1)
        self.restore = nn.Conv2d(channels // 2, channels, 1, bias=False)
        nn.init.zeros_(self.restore.weight)  # so that it starts by leaving pretrained features as they are
        kernel = int((math.log2(channels) + 1) / 2) | 1
        self.channel = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)

    def forward(self, feature: Tensor) -> Tensor:
        query, key, value = self.project(feature).flatten(2).transpose(1, 2)[:, None].contiguous().chunk(3, -1)
        gathered = functional.scaled_dot_product_attention(query, key, value)[:, 0].transpose(1, 2)
        mixed = feature + self.restore(gathered.reshape(feature.shape[0], -1, *feature.shape[2:]))
        gate = torch.sigmoid(self.channel(mixed.mean((2, 3))[:, None]))
        output: Tensor = feature + mixed * gate[:, 0, :, None, None]
        return output


class ContextAttention(nn.Module):
    """AC-FPN: densely connected dilated convolutions, then two attention modules that weigh their result by place."""

    def __init__(self, channels: int, units: Units) -> None:
        super().__init__()
        growth = channels // 8
        self.dilated = nn.ModuleList()
        for index, dilation in enumerate(DILATIONS):
            spread = units.plain(growth, growth, 3, dilation=dilation)
            # On a small crop the outer taps see only padding and never train. Left random, they would spoil a frame.
            kernel = spread.get_parameter("0.weight").data
            kernel *= functional.pad(torch.ones(1, 1), (1, 1, 1, 1))
            self.dilated.append(nn.Sequential(units.plain(channels + index * growth, growth), spread))
        self.merge = units.plain(channels + len(DILATIONS) * growth, channels)
        self.by_context, self.by_content = (_Affinity(channels, growth) for _ in range(2))
        self.value = nn.Conv2d(channels, channels, 1)

    def forward(self, feature: Tensor) -> Tensor:
        seen = feature
        for layer in self.dilated:
            seen = torch.cat([seen, layer(seen)], 1)
        context = self.merge(seen)
        output: Tensor = context + self.value(context) * (self.by_context(context) + self.by_content(feature))
        return output


class _Affinity(nn.Module):
    """(B, 1, H, W): how much each place has in common with all others, from 0 to 1."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.query, self.key = nn.Conv2d(channels, hidden, 1), nn.Conv2d(channels, hidden, 1)

    def forward(self, feature: Tensor) -> Tensor:
        pairs = self.query(feature).flatten(2).transpose(1, 2) @ self.key(feature).flatten(2)
        return torch.sigmoid(pairs).mean(2).reshape(feature.shape[0], 1, *feature.shape[2:])
