"""Building blocks that the network's parts share."""

from torch import nn

ACTIVATIONS = {"swish": nn.SiLU, "mish": nn.Mish}


def separable_convolution(inputs: int, outputs: int) -> nn.Sequential:
    """A depthwise 3x3 convolution, then a pointwise one."""
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False), nn.Conv2d(inputs, outputs, 1, bias=False)
    )
