"""BiFPN and Cross-BiFPN, written as a list of nodes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.core.settings.training import ModelSettings
from pipeline.models.layers import ACTIVATIONS, separable_convolution


class Node(NamedTuple):
    """One fusion. Features are numbered in the order they are made, after the pyramid's inputs."""

    level: int
    """0 is the finest."""
    inputs: tuple[int, ...]


def plan_nodes(levels: int, depth: int, *, cross_links: bool) -> tuple[list[Node], list[int]]:
    """The nodes in order, and the features that leave the last layer.

    With cross links, of every three layers the second loses its input-to-output shortcuts, and the first's inner
    levels also feed the third's.
    """
    nodes: list[Node] = []
    made: dict[tuple[int, str, int], int] = {}
    current = list(range(levels))
    inner = range(1, levels - 1)

    def fuse(layer: int, path: str, level: int, inputs: list[int]) -> int:
        if cross_links and layer % 3 == 2 and level in inner:
            inputs.append(made[layer - 2, path, level])
        made[layer, path, level] = levels + len(nodes)
        nodes.append(Node(level, tuple(inputs)))
        return made[layer, path, level]

    for layer in range(depth):
        entering = list(current)
        for level in reversed(range(levels - 1)):
            current[level] = fuse(layer, "down", level, [current[level], current[level + 1]])
        for level in range(1, levels):
            shortcut = [entering[level]] if level in inner and not (cross_links and layer % 3 == 1) else []
            current[level] = fuse(layer, "up", level, [current[level], current[level - 1], *shortcut])
    return nodes, current


class Fusion(nn.Module):
    """Fast normalised fusion of same-sized features, then a convolution."""

    def __init__(self, inputs: int, settings: ModelSettings) -> None:
        super().__init__()
        width, activation = settings.width, ACTIVATIONS[settings.activation]()
        self.shares = nn.Parameter(torch.ones(inputs))
        self.mix = nn.Sequential(activation, separable_convolution(width, width), nn.BatchNorm2d(width))

    def forward(self, features: list[Tensor]) -> Tensor:
        shares = self.shares.relu()
        shares = shares / (shares.sum() + 1e-4)
        fused = features[0] * shares[0]
        for index in range(1, len(features)):
            fused = fused + features[index] * shares[index]
        mixed: Tensor = self.mix(fused)
        return mixed


class Pyramid(nn.Module):
    """Maps the backbone's three features to levels P3 and up, each `width` wide."""

    def __init__(self, channels: list[int], settings: ModelSettings) -> None:
        super().__init__()
        width, self.levels = settings.width, settings.top_level - 2
        self.entries = nn.ModuleList(
            nn.Sequential(nn.Conv2d(count, width, 1, bias=False), nn.BatchNorm2d(width)) for count in channels
        )
        self.nodes, self.exits = plan_nodes(self.levels, settings.depth, cross_links=settings.cross_links)
        self.fusions = nn.ModuleList(Fusion(len(node.inputs), settings) for node in self.nodes)

    def forward(self, taps: list[Tensor]) -> list[Tensor]:
        features = [entry(tap) for entry, tap in zip(self.entries, taps, strict=True)]
        while len(features) < self.levels:
            features.append(_halve(features[-1]))
        levels = [*range(self.levels), *(node.level for node in self.nodes)]
        for node, fusion in zip(self.nodes, self.fusions, strict=True):
            features.append(
                fusion([_resample(features[i], levels[i], features[node.level], node.level) for i in node.inputs])
            )
        return [features[index] for index in self.exits]


def _halve(feature: Tensor) -> Tensor:
    return functional.max_pool2d(feature, 3, stride=2, padding=1)


def _resample(feature: Tensor, level: int, like: Tensor, target: int) -> Tensor:
    if level == target:
        return feature
    return _halve(feature) if level < target else functional.interpolate(feature, like.shape[2:], mode="nearest")
