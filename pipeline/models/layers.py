"""Building blocks that the pyramid and the heads share."""

from torch import nn


def separable_convolution(inputs: int, outputs: int, *, bias: bool = False) -> nn.Sequential:
    """A depthwise 3x3 convolution, then a pointwise one."""
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False), nn.Conv2d(inputs, outputs, 1, bias=bias)
    )
