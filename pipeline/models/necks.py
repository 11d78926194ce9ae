"""The necks besides BiFPN. Each maps a backbone's features to as many of its own, finest first."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.core.settings.training import ModelSettings
from pipeline.models.attention import Cbam
from pipeline.models.darknet import Csp
from pipeline.models.layers import Units


class LightNeck(nn.Module):
    """One pass from coarse to fine, by sums and dense convolutions: a runtime fuses each with its ReLU."""

    def __init__(self, channels: list[int], settings: ModelSettings) -> None:
        super().__init__()
        units, self.levels = Units(settings.activation), len(channels)
        self.entries = nn.ModuleList(units.plain(count, settings.width) for count in channels)
        self.mixers = nn.ModuleList(units.plain(settings.width, settings.width, 3) for _ in channels)

    def forward(self, taps: list[Tensor]) -> list[Tensor]:
        features: list[Tensor] = []
        for level in reversed(range(self.levels)):
            feature = self.entries[level](taps[level])
            features.insert(0, self.mixers[level](feature + _enlarge(features[0], 2) if features else feature))
        return features


class Yolov3Neck(nn.Module):
    """From coarse to fine: a level joins the one above and, with `far_fusion`, the one above that."""

    def __init__(self, channels: list[int], settings: ModelSettings) -> None:
        super().__init__()
        units, yolo, levels = Units(settings.activation), settings.yolo, len(channels)
        widths = [settings.width * 8 >> steps for steps in reversed(range(levels))]
        self.channels, self._upsampling = [2 * width for width in widths], yolo.upsampling
        self.laterals, self.bodies, self.exits = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for level, (inputs, width) in enumerate(zip(channels, widths, strict=True)):
            above = widths[level + 1 : level + (3 if yolo.far_fusion else 2)]
            first, second, last = (units.spatial(width, 2 * width, separable=yolo.separable) for _ in range(3))
            entry = units.plain(inputs + len(above) * width, width)
            self.laterals.append(nn.ModuleList(units.plain(count, width) for count in above))
            self.bodies.append(
                nn.Sequential(entry, first, units.plain(2 * width, width), second, units.plain(2 * width, width))
            )
            self.exits.append(last)

    def forward(self, taps: list[Tensor]) -> list[Tensor]:
        made: list[Tensor] = []
        for level in reversed(range(len(taps))):
            laterals = enumerate(self.laterals[level].children())
            joined = [_enlarge(lateral(made[up]), 2 << up, self._upsampling) for up, lateral in laterals]
            made.insert(0, self.bodies[level](torch.cat([*joined, taps[level]], 1)))
        return [last(feature) for last, feature in zip(self.exits, made, strict=True)]


class Yolov5Neck(nn.Module):
    """PANet: CSP blocks from coarse to fine, and back."""

    def __init__(self, channels: list[int], settings: ModelSettings) -> None:
        super().__init__()
        units, yolo, depth = Units(settings.activation), settings.yolo, settings.depth
        self.channels = [settings.width * 16 >> steps for steps in reversed(range(len(channels)))]
        self._upsampling = yolo.upsampling
        self.laterals, self.downs, self.halvers, self.ups = (nn.ModuleList() for _ in range(4))
        for level, width in enumerate(self.channels[:-1]):
            self.laterals.append(units.plain(channels[-1] if level == len(channels) - 2 else 2 * width, width))
            self.downs.append(Csp(channels[level] + width, width, depth, units))
            self.halvers.append(units.spatial(width, width, 2, separable=yolo.separable))
            self.ups.append(Csp(2 * width, 2 * width, depth, units))
        self.exits = nn.ModuleList(Cbam(width) if yolo.cbam == "neck" else nn.Identity() for width in self.channels)

    def forward(self, taps: list[Tensor]) -> list[Tensor]:
        feature, narrowed = taps[-1], {}
        for level in reversed(range(len(taps) - 1)):
            narrowed[level] = self.laterals[level](feature)
            feature = self.downs[level](torch.cat([_enlarge(narrowed[level], 2, self._upsampling), taps[level]], 1))
        features = [self.exits[0](feature)]
        for level in range(len(taps) - 1):
            joined = torch.cat([self.halvers[level](features[-1]), narrowed[level]], 1)
            features.append(self.exits[level + 1](self.ups[level](joined)))
        return features


def _enlarge(feature: Tensor, times: int, mode: str = "nearest") -> Tensor:
    return functional.interpolate(feature, scale_factor=float(times), mode=mode)
