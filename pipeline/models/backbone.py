"""timm's EfficientNet as a feature extractor."""

import copy
from pathlib import Path
from typing import Any, Self

import timm
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pipeline.core.errors import UserError
from pipeline.core.settings.training import ModelSettings
from pipeline.models.depthwise import Depthwise
from pipeline.models.layers import ACTIVATIONS


class Backbone(nn.Module):
    """Maps (B, 3, H, W) in 0-255 to features at strides 8, 16 and 32."""

    def __init__(self, settings: ModelSettings, pretrained: bool | Path, typical: Tensor | None = None) -> None:
        super().__init__()
        source = _create(settings, pretrained)
        self.stem = nn.Sequential(source.conv_stem, source.bn1)
        self.stages = source.blocks[: settings.stages]
        for block in self._blocks():
            block.conv_dw = Depthwise.like(block.conv_dw)
            if settings.wide_mbconv:
                widen_block(block)
        self._widened = settings.wide_mbconv
        self.taps = (2, 4, settings.stages - 1)
        self.channels = [self.stages[tap][-1].conv_pwl.out_channels for tap in self.taps]
        like = source.conv_stem.weight
        self.mean = nn.Buffer(255 * like.new_tensor(source.pretrained_cfg["mean"]).view(3, 1, 1))
        self.scale = nn.Buffer(1 / 255 / like.new_tensor(source.pretrained_cfg["std"]).view(3, 1, 1))
        self._fixed: list[nn.Module] = []
        """Quicker copies of the frozen parts. A plain list keeps them out of the weights."""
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
        """Fix the stem and the first `stages` stages, and with `depthwise` the depthwise kernels of the others.

        Call it once the weights are loaded and on their device.
        """
        parts = [self.stem, *self.stages]
        frozen = parts[: stages + 1] if stages else []
        for part in parts:
            part.requires_grad_(part not in frozen)
        if depthwise and not self._widened:
            for block in self._blocks():
                block.conv_dw.requires_grad_(False)
        self._fixed = [_fold_norms(part) for part in frozen]
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in [self.stem, *self.stages][: len(self._fixed)]:
            part.eval()
        return self

    def forward(self, image: Tensor) -> list[Tensor]:
        fixed = self._fixed if self.training else []
        stem, *stages = [*fixed, *[self.stem, *self.stages][len(fixed) :]]
        feature, tapped = stem((image - self.mean) * self.scale), []
        for index, stage in enumerate(stages):
            feature = stage(feature)
            if index in self.taps:
                tapped.append(feature)
        return tapped

    def _blocks(self) -> list[Any]:
        return [block for stage in self.stages for block in stage]


def _fold_norms(part: nn.Module) -> nn.Module:
    """A copy of a frozen part with each batch norm folded into the convolution before it."""
    folded = copy.deepcopy(part).eval()
    for name, module in list(folded.named_modules()):
        if isinstance(module, nn.Conv2d):
            convolution_name, convolution = name, module
        elif isinstance(module, nn.BatchNorm2d):
            folded.set_submodule(convolution_name, fuse_conv_bn_eval(convolution, module))
            folded.set_submodule(name, module.get_submodule("act"))  # timm's norms carry their activation
    return folded.requires_grad_(False)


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


def _create(settings: ModelSettings, pretrained: bool | Path) -> Any:
    name = settings.backbone
    if "efficientnet_b" not in name or not timm.is_model(name):
        raise UserError(f"model.backbone: {name!r} is none of timm's EfficientNet B0-B7.")
    try:
        return timm.create_model(
            name,
            pretrained=bool(pretrained),
            pretrained_cfg_overlay={"file": str(pretrained)} if isinstance(pretrained, Path) else None,
            act_layer=ACTIVATIONS[settings.activation],
            pad_type="",  # TensorFlow's padding costs a copy per layer and only shifts the grid, which the heads learn
        )
    except Exception as error:  # the hub's client raises errors of many families
        cause = str(error).partition("\n")[0]
        fix = "Without a network, point train.backbone_weights at a copy of its model.safetensors."
        raise UserError(f"Cannot load ImageNet weights for {name}: {cause} {fix}") from None
