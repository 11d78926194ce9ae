"""A depthwise convolution that trains quickly on a CPU.

oneDNN has tuned kernels for its forward pass, but computes its gradients with reference code when the kernel is over
3 wide, strided or dilated. In bfloat16 that took over half of a step. Both gradients are forward convolutions too.
"""

from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional


class Depthwise(nn.Conv2d):
    """A square, odd kernel, padded to keep the size but for the stride. It has no bias."""

    def __init__(self, channels: int, kernel: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__(channels, channels, kernel, stride, dilation * (kernel // 2), dilation, channels, bias=False)

    @classmethod
    def like(cls, plain: nn.Conv2d) -> Self:
        """A replacement for a library's depthwise convolution, with the same weights."""
        quick = cls(plain.out_channels, plain.kernel_size[0], plain.stride[0], plain.dilation[0])
        quick.weight = plain.weight
        return quick

    def forward(self, input: Tensor) -> Tensor:
        tuned = self.kernel_size[0] <= 3 and self.stride[0] == self.dilation[0] == 1
        if tuned or not self.training or input.device.type != "cpu":
            return super().forward(input)
        output: Tensor = _ForwardKernels.apply(input, self.weight.to(input.dtype), self.stride[0], self.dilation[0])
        return output


class _ForwardKernels(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, image: Tensor, kernel: Tensor, stride: int, dilation: int) -> Tensor:
        padding = dilation * (kernel.shape[-1] // 2)
        context.save_for_backward(image, kernel)
        context.geometry = stride, padding, dilation
        return functional.conv2d(image, kernel, None, stride, padding, dilation, len(kernel))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None, None]:
        image, kernel = (saved.to(gradient.dtype) for saved in context.saved_tensors)
        stride, padding, dilation = context.geometry
        (batch, channels, height, width), side = image.shape, kernel.shape[-1]
        of_image = of_kernel = None
        if context.needs_input_grad[0]:
            spread = gradient
            if stride > 1:
                spread = torch.zeros_like(image)
                spread[:, :, ::stride, ::stride] = gradient
            of_image = functional.conv2d(spread, kernel.flip(2, 3), None, 1, padding, dilation, channels)
        if context.needs_input_grad[1]:
            # Each picture's each channel is a group of its own, whose kernel is its gradient.
            planes = image.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
            gradients = gradient.reshape(batch * channels, 1, *gradient.shape[2:])
            each = functional.conv2d(planes, gradients, None, dilation, padding, stride, batch * channels)
            of_kernel = each[0, :, :side, :side].reshape(batch, channels, 1, side, side).sum(0)
        return of_image, of_kernel, None, None
