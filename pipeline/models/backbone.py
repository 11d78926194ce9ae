"""timm's EfficientNet as a feature extractor."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from pipeline.core.settings.training import ModelSettings
from pipeline.models.depthwise import Depthwise
from pipeline.models.layers import ACTIVATIONS
from pipeline.models.staged import Staged, create_classifier


class Backbone(Staged):
    """Gives features at strides 8, 16 and 32, and with four `levels` at stride 4 too."""

    def __init__(
        self, settings: ModelSettings, pretrained: bool | Path, typical: Tensor | None = None, levels: int = 3
    ) -> None:
        # TensorFlow's padding costs a copy per layer and only shifts the grid, which the heads learn.
        source = create_classifier(settings.backbone, pretrained, act_layer=_activation(settings), pad_type="")
        stem, stages = nn.Sequential(source.conv_stem, source.bn1), source.blocks[: settings.stages]
        super().__init__(stem, stages, source.pretrained_cfg["mean"], source.pretrained_cfg["std"])
        for block in self._blocks():
            block.conv_dw = Depthwise.like(block.conv_dw)
            if settings.wide_mbconv:
                widen_block(block)
        self._widened = settings.wide_mbconv
        self.taps = (1, 2, 4, settings.stages - 1)[-levels:]
        self.channels = [stages[tap][-1].conv_pwl.out_channels for tap in self.taps]
        if not settings.squeeze_excite:
            if typical is not None:
                self.fold_gates(typical)
            for block in self._blocks():
                block.se = nn.Identity()

    @torch.no_grad()
    def fold_gates(self, typical: Tensor) -> None:
        """Multiply each block's mean squeeze-excite gate on `typical` pictures into the convolution that follows it.

        A gate averages over the whole picture, so a network that keeps them and learns on crowded crops scores the
        same head much lower in a mostly empty frame. Without them it is also quicker.
        """
        blocks, gates = self._blocks(), []
        hooks = [block.se.gate.register_forward_hook(lambda _, __, gate: gates.append(gate)) for block in blocks]
        self.eval()(typical)
        self.train()
        for block, gate, hook in zip(blocks, gates, hooks, strict=True):
            hook.remove()
            projection = block.conv_pwl if hasattr(block, "conv_pwl") else block.conv_pw
            projection.weight *= gate.mean(0, keepdim=True)

    def freeze(self, stages: int, *, depthwise: bool = False) -> None:
        """Widened kernels are new, so they are never frozen by themselves."""
        super().freeze(stages, depthwise=depthwise and not self._widened)

    def _blocks(self) -> list[Any]:
        return [block for stage in self.stages for block in stage.children()]


def widen_block(block: Any) -> None:
    """Give an MBConv block the paper's extra 3x3 convolution, and move its stride to a dilated one after it.

    Both are depthwise and start as the identity, so the block still computes what it was pretrained to.
    """
    depthwise = block.conv_dw
    layers = [_identity(depthwise.out_channels), depthwise]
    if depthwise.stride != (1, 1):
        depthwise.stride = (1, 1)
        layers.append(_identity(depthwise.out_channels, stride=2, dilation=2))
    block.conv_dw = nn.Sequential(*layers)


def _identity(channels: int, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    convolution = Depthwise(channels, 3, stride, dilation)
    nn.init.dirac_(convolution.weight, groups=channels)
    return convolution


def _activation(settings: ModelSettings) -> Any:
    """ImageNet's weights were trained with Swish. Only Mish is near enough to take its place."""
    return ACTIVATIONS["mish" if settings.activation == "mish" else "swish"]
