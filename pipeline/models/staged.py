"""What every backbone shares: a stem, then stages, of which the first can be frozen."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import timm
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pipeline.core.errors import UserError


class Staged(nn.Module):
    """Maps (B, 3, H, W) in 0-255 to the outputs of the stages in `taps`, finest first. The last has stride 32."""

    taps: Sequence[int]
    channels: list[int]

    def __init__(
        self, stem: nn.Module, stages: nn.Sequential, mean: Sequence[float], deviation: Sequence[float]
    ) -> None:
        super().__init__()
        self.stem, self.stages = stem, stages
        like = next(stem.parameters())
        self.mean = nn.Buffer(255 * like.new_tensor(mean).view(3, 1, 1))
        self.scale = nn.Buffer(1 / 255 / like.new_tensor(deviation).view(3, 1, 1))
        self._fixed: list[nn.Module] = []
        """Quicker copies of the frozen parts. A plain list keeps them out of the weights."""

    def freeze(self, stages: int, *, depthwise: bool = False) -> None:
        """Fix the stem and the first `stages` stages, and with `depthwise` the depthwise kernels of the others.

        Call it once the weights are loaded and on their device.
        """
        parts = [self.stem, *self.stages]
        frozen = parts[: stages + 1] if stages else []
        for part in parts:
            part.requires_grad_(part not in frozen)
        for module in self.modules():
            if depthwise and isinstance(module, nn.Conv2d) and module.groups > 1:
                module.requires_grad_(False)
        self._fixed = [_fold_norms(part) for part in frozen]
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in [self.stem, *self.stages][: len(self._fixed)]:
            part.eval()
        return self

    def forward(self, image: Tensor) -> list[Tensor]:
        fixed = self._fixed if self.training else []
        parts: list[nn.Module] = [self.stem, *self.stages]
        stem, *stages = fixed + parts[len(fixed) :]
        feature, tapped = stem((image - self.mean) * self.scale), []
        for index, stage in enumerate(stages):
            feature = stage(feature)
            if index in self.taps:
                tapped.append(feature)
        return tapped


def _fold_norms(part: nn.Module) -> nn.Module:
    """A copy of a frozen part with each batch norm folded into the convolution before it."""
    folded = copy.deepcopy(part).eval()
    for name, module in list(folded.named_modules()):
        if isinstance(module, nn.Conv2d):
            convolution_name, convolution = name, module
        elif isinstance(module, nn.BatchNorm2d):
            folded.set_submodule(convolution_name, fuse_conv_bn_eval(convolution, module))
            folded.set_submodule(name, getattr(module, "act", nn.Identity()))  # timm's norms carry their activation
    return folded.requires_grad_(False)


def create_classifier(name: str, pretrained: bool | Path, **options: Any) -> Any:
    """One of timm's networks. `pretrained` downloads its ImageNet weights, or names a file that holds them."""
    if not timm.is_model(name):
        raise UserError(f"model.backbone: timm has no network named {name!r}.")
    try:
        overlay = {"file": str(pretrained)} if isinstance(pretrained, Path) else None
        return timm.create_model(name, pretrained=bool(pretrained), pretrained_cfg_overlay=overlay, **options)
    except Exception as error:  # the hub's client raises errors of many families
        cause = str(error).partition("\n")[0]
        fix = "Without a network, point train.backbone_weights at a copy of its model.safetensors."
        raise UserError(f"Cannot load ImageNet weights for {name}: {cause} {fix}") from None
