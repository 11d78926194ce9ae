"""Building blocks that the networks' parts share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from pipeline.models.depthwise import Depthwise

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "swish": nn.SiLU,
    "mish": nn.Mish,
    "relu": nn.ReLU,
    "leaky": partial(nn.LeakyReLU, 0.1),
    "hardswish": nn.Hardswish,
}


def separable_convolution(inputs: int, outputs: int) -> nn.Sequential:
    """A depthwise 3x3 convolution, then a pointwise one."""
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False), nn.Conv2d(inputs, outputs, 1, bias=False)
    )


@dataclass(frozen=True)
class Units:
    """Makes units of a convolution, a batch norm and one activation."""

    activation: str

    def plain(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, dilation: int = 1) -> nn.Sequential:
        """Only the stride changes the size."""
        padding = dilation * ((kernel - 1) // 2)
        return self._finish(nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False))

    def depthwise(self, channels: int, stride: int = 1) -> nn.Sequential:
        """3x3, on each channel by itself."""
        return self._finish(Depthwise(channels, 3, stride))

    def spatial(self, inputs: int, outputs: int, stride: int = 1, *, separable: bool) -> nn.Sequential:
        """A 3x3 unit, or a depthwise and a pointwise one in its place."""
        if separable:
            return nn.Sequential(self.depthwise(inputs, stride), self.plain(inputs, outputs))
        return self.plain(inputs, outputs, 3, stride)

    def _finish(self, convolution: nn.Conv2d) -> nn.Sequential:
        return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), ACTIVATIONS[self.activation]())


class Residual(nn.Sequential):
    """Adds its input to what its layers make of it."""

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = input + super().forward(input)
        return output


def channels_first(images: Tensor) -> Tensor:
    """uint8 (B, H, W, 3) as a backbone takes it."""
    return images.permute(0, 3, 1, 2).float()


def locations(feature: Tensor, stride: int) -> Tensor:
    """(H * W, 3): each cell's centre x, centre y and stride, row by row."""
    rows, columns = (torch.arange(size, device=feature.device) for size in feature.shape[2:])
    y, x = (axis.flatten().float() for axis in torch.meshgrid(rows, columns, indexing="ij"))
    return torch.stack([x + 0.5, y + 0.5, torch.ones_like(x)], dim=1) * stride
