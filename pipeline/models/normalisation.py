"""Cross-Iteration Batch Norm: statistics over the last few batches, corrected for how the weights have moved."""

from collections import deque
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional


class _Moments(NamedTuple):
    values: Tensor
    """(2, C): the mean and the mean square."""
    slopes: Tensor
    """(2, C, K): their gradients with respect to each channel's kernel."""
    kernel: Tensor
    """(C, K), as it was."""


class CrossIterationNorm(nn.Module):
    """Stands in for a batch norm and shares its tensors, so its weights load into, and export as, a plain one."""

    def __init__(self, plain: nn.BatchNorm2d, history: int) -> None:
        super().__init__()
        self.weight, self.bias, self.eps, self.momentum = plain.weight, plain.bias, plain.eps, plain.momentum or 0.1
        self.running_mean = nn.Buffer(cast(Tensor, plain.running_mean))
        self.running_var = nn.Buffer(cast(Tensor, plain.running_var))
        self.num_batches_tracked = nn.Buffer(cast(Tensor, plain.num_batches_tracked))
        self.activation = getattr(plain, "act", nn.Identity())  # timm's norms carry theirs
        self.past: deque[_Moments] = deque(maxlen=history)
        self.kernel: list[Tensor] = []
        """Holds the weights of the convolution that ran last: the one that made this norm's input."""

    def forward(self, features: Tensor) -> Tensor:
        if self.training:
            mean, variance = self._statistics(features.float())
            scale = self.weight * (variance + self.eps).rsqrt()
            features = features * scale[:, None, None] + (self.bias - mean * scale)[:, None, None]
        else:
            statistics = self.running_mean, self.running_var
            features = functional.batch_norm(features, *statistics, self.weight, self.bias, eps=self.eps)
        return cast(Tensor, self.activation(features))

    def _statistics(self, features: Tensor) -> tuple[Tensor, Tensor]:
        (weights,) = self.kernel
        kernel = weights.detach().flatten(1).clone()
        current = torch.stack([features.mean((0, 2, 3)), features.square().mean((0, 2, 3))])
        total, count = current, torch.ones_like(current[0])
        for old in self.past:
            corrected = old.values + (old.slopes * (kernel - old.kernel)).sum(-1)
            possible = corrected[1] >= corrected[0].square()
            total, count = total + corrected * possible, count + possible
        # A channel depends on its own kernel alone, so the gradient of the sum holds every channel's.
        slopes = [
            torch.autograd.grad(moment.sum(), weights, retain_graph=True)[0].flatten(1)
            if weights.requires_grad
            else torch.zeros_like(kernel)  # a frozen kernel needs no correction
            for moment in current
        ]
        self.past.append(_Moments(current.detach(), torch.stack(slopes), kernel))

        mean, square = total / count
        variance = (square - mean.square()).clamp(min=0)
        self.running_mean.lerp_(mean.detach(), self.momentum)
        self.running_var.lerp_(variance.detach(), self.momentum)
        return mean, variance


def use_cross_iteration_norm(model: nn.Module, history: int) -> None:
    """Replace every batch norm. Each must directly follow a convolution; a shared head keeps one history a level."""
    latest: list[Tensor] = []

    def remember(convolution: nn.Conv2d, _: object) -> None:
        latest[:] = [convolution.weight]

    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Conv2d):
            module.register_forward_pre_hook(remember)
        elif isinstance(module, nn.BatchNorm2d):
            norm = CrossIterationNorm(module, history).train(module.training)
            norm.kernel = latest
            model.set_submodule(name, norm)
