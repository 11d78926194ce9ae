"""YOLOv3's Darknet-53 and YOLOv5's CSP backbone, with the papers' blocks. Both start from random weights."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from pipeline.core.settings.training import ModelSettings
from pipeline.models.attention import Cbam
from pipeline.models.layers import Residual, Units
from pipeline.models.staged import Staged

DARKNET_BLOCKS = (1, 2, 8, 8, 4)
CSP_BLOCKS = (1, 2, 3, 1)
"""For each unit of `depth`."""
MEAN, DEVIATION = (0.45, 0.45, 0.45), (0.25, 0.25, 0.25)


class Darknet(Staged):
    """Darknet-53, whose published width is 64."""

    def __init__(self, settings: ModelSettings, levels: int) -> None:
        units, widths = Units(settings.activation), [settings.width << stage >> 1 for stage in range(6)]

        def block(channels: int) -> nn.Module:
            half, separable = channels // 2, settings.yolo.separable
            residual = Residual(units.plain(channels, half), units.spatial(half, channels, separable=separable))
            return nn.Sequential(residual, units.plain(channels, channels)) if separable else residual

        stages = (
            nn.Sequential(units.plain(inputs, outputs, 3, 2), *(block(outputs) for _ in range(count)))
            for (inputs, outputs), count in zip(pairwise(widths), DARKNET_BLOCKS, strict=True)
        )
        super().__init__(units.plain(3, widths[0], 3), nn.Sequential(*stages), MEAN, DEVIATION)
        self.taps, self.channels = range(len(self.stages))[-levels:], widths[-levels:]


class CspDarknet(Staged):
    """YOLOv5's backbone. A width of 32 and a depth of 1 make its size s; 64 and 3 make l."""

    def __init__(self, settings: ModelSettings, levels: int) -> None:
        yolo, units = settings.yolo, Units(settings.activation)
        widths = [settings.width << stage for stage in range(5)]
        stages = nn.Sequential()
        for (inputs, outputs), count in zip(pairwise(widths), CSP_BLOCKS, strict=True):
            count *= settings.depth
            shuffles = (ShuffleGhost(outputs, units) for _ in range(count))
            body = nn.Sequential(*shuffles) if yolo.shuffle_ghost else Csp(outputs, outputs, count, units, skips=True)
            stages.append(nn.Sequential(units.spatial(inputs, outputs, 2, separable=yolo.separable), body))
        attention = [Cbam(widths[-1])] if yolo.cbam == "backbone" else []
        stages[-1] = nn.Sequential(stages[-1], *attention, FastPooling(widths[-1], units))
        focus = nn.Sequential(nn.PixelUnshuffle(2), units.plain(12, widths[0], 3)) if yolo.stem == "focus" else None
        super().__init__(focus or units.plain(3, widths[0], 6, 2), stages, MEAN, DEVIATION)
        self.taps, self.channels = range(len(stages))[-levels:], widths[-levels:]


class Csp(nn.Module):
    """Half of the channels go through `count` bottlenecks, and half go round them."""

    def __init__(self, inputs: int, outputs: int, count: int, units: Units, *, skips: bool = False) -> None:
        super().__init__()
        half, block = outputs // 2, Residual if skips else nn.Sequential
        bottlenecks = (block(units.plain(half, half), units.plain(half, half, 3)) for _ in range(count))
        self.through = nn.Sequential(units.plain(inputs, half), *bottlenecks)
        self.around, self.merge = units.plain(inputs, half), units.plain(2 * half, outputs)

    def forward(self, feature: Tensor) -> Tensor:
        output: Tensor = self.merge(torch.cat([self.through(feature), self.around(feature)], 1))
        return output


class FastPooling(nn.Module):
    """SPPF: a feature beside its maxima over 5, 9 and 13 cells."""

    def __init__(self, channels: int, units: Units) -> None:
        super().__init__()
        self.narrow, self.merge = units.plain(channels, channels // 2), units.plain(2 * channels, channels)
        self.pool = nn.MaxPool2d(5, 1, 2)

    def forward(self, feature: Tensor) -> Tensor:
        pooled = [self.narrow(feature)]
        for _ in range(3):
            pooled.append(self.pool(pooled[-1]))
        output: Tensor = self.merge(torch.cat(pooled, 1))
        return output


class Ghost(nn.Module):
    """Stands in for a 1x1 convolution: it makes half of the outputs, and a depthwise one the rest from those."""

    def __init__(self, channels: int, units: Units) -> None:
        super().__init__()
        self.real, self.cheap = units.plain(channels, channels // 2), units.depthwise(channels // 2)

    def forward(self, feature: Tensor) -> Tensor:
        real = self.real(feature)
        return torch.cat([real, self.cheap(real)], 1)


class ShuffleGhost(nn.Module):
    """ShuffleNetV2's unit with Ghost modules: half of the channels are worked on, then dealt in among the others."""

    def __init__(self, channels: int, units: Units) -> None:
        super().__init__()
        half = channels // 2
        self.branch = nn.Sequential(Ghost(half, units), units.depthwise(half)[:2], Ghost(half, units))

    def forward(self, feature: Tensor) -> Tensor:
        kept, worked = feature.chunk(2, 1)
        pairs = torch.stack([kept.permute(0, 2, 3, 1), self.branch(worked).permute(0, 2, 3, 1)], -1)
        return pairs.flatten(3).permute(0, 3, 1, 2)
