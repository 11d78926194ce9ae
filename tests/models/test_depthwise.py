import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from pipeline.models.depthwise import Depthwise


@given(st.sampled_from([3, 5, 7]), st.integers(1, 2), st.integers(1, 3), st.integers(1, 12), st.integers(1, 12))
def test_outputs_and_gradients_are_those_of_a_plain_convolution(kernel, stride, dilation, height, width):
    torch.manual_seed(0)
    plain = nn.Conv2d(3, 3, kernel, stride, dilation * (kernel // 2), dilation, 3, bias=False).double()
    image = torch.randn(2, 3, height, width, dtype=torch.float64, requires_grad=True)
    results = []
    for convolution in (plain, Depthwise.like(plain)):
        output = convolution(image)
        results.append((output, *torch.autograd.grad(output.sin().sum(), [image, plain.weight])))
    torch.testing.assert_close(*results)
