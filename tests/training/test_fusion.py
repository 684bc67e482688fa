"""The CPU's faster ways to train, against torch's own layers."""

import copy

import pytest
import torch
from helpers import architecture
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from nasyolo.blocks.layers import ConvNorm
from nasyolo.blocks.lka import LargeKernel
from nasyolo.models.build import build
from nasyolo.space import Recipe
from nasyolo.training.fusion import fuse
from nasyolo.training.schedule import Cosine
from nasyolo.training.trainer import Trainer


def output_and_gradients(forward, module, x):
    y = forward(x := x.clone().requires_grad_())
    slope = torch.arange(y.numel()).sin().view(y.shape).to(y.dtype)
    return y, *torch.autograd.grad(y, [x, *module.parameters()], slope)


@given(
    channels=st.sampled_from([1, 3, 16, 100, 300]),
    kernel=st.sampled_from([1, 3]),
    stride=st.sampled_from([1, 2]),
    height=st.integers(3, 12),
    gain=st.sampled_from([1, 40]),
    offset=st.sampled_from([0, 30]),
)
def test_a_fused_unit_trains_as_torchs_does(channels, kernel, stride, height, gain, offset):
    torch.manual_seed(0)
    ours = ConvNorm(4, channels, kernel, stride, act=nn.SiLU())
    nn.init.normal_(ours.bn.weight, std=gain)
    nn.init.normal_(ours.bn.bias)
    exact, x = copy.deepcopy(ours).double(), torch.randn(3, 4, height, 5) + offset
    fuse(ours)
    found = *output_and_gradients(ours, ours, x), *ours.buffers()
    for own, expected in zip(found, (*output_and_gradients(exact, exact, x.double()), *exact.buffers()), strict=True):
        assert (own - expected).abs().max() <= 1e-3 * expected.abs().max()


@pytest.mark.parametrize("kernel", [1, 3])
def test_in_bf16_a_fused_unit_is_as_near_the_exact_result_as_torchs(kernel):
    plain, x = ConvNorm(8, 24, kernel, act=nn.SiLU()), torch.randn(4, 8, 9, 9)
    ours, exact = copy.deepcopy(plain), output_and_gradients(plain, plain, x)
    fuse(ours)
    found = [output_and_gradients(torch.autocast("cpu", torch.bfloat16)(u.forward), u, x) for u in (ours, plain)]
    for own, torchs, expected in zip(*found, exact, strict=True):
        assert own.dtype == torchs.dtype
        assert (own - expected).norm() <= 2 * (torchs - expected).norm()


@pytest.mark.parametrize("halved", [False, True])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_fused_unit_hides_no_divergence(bad, halved):
    unit, x = ConvNorm(4, 8, act=nn.SiLU()), torch.randn(2, 4, 9, 9)
    x[0, 0, 0, 0] = bad
    fuse(unit)
    with torch.autocast("cpu", torch.bfloat16, enabled=halved):
        assert unit(x).isnan().all()


def test_a_finished_network_is_a_plain_one_again():
    network, x = build(architecture("model: yolo11n"), 3), torch.rand(2, 3, 64, 64)
    expected = network.eval()(x)
    finished = Trainer(network, Cosine(Recipe(), 10), torch.device("cpu"), pretrained=False).finish()
    torch.testing.assert_close(finished(x), expected, atol=1e-3, rtol=1e-3)


@given(
    sizes=st.sampled_from([(7, 2), (7, 3), (21, 3), (28, 4), (5, 1), (14, 3)]),
    height=st.integers(1, 11),
    width=st.integers(1, 11),
)
def test_lka_on_interlaced_grids_is_the_dilated_conv(sizes, height, width):
    block = LargeKernel(4, published=True, kernel=sizes[0], dilation=sizes[1]).double()
    x = torch.randn(2, 4, height, width, dtype=torch.float64)
    expected = output_and_gradients(lambda x: x * block.mix(block.dilated(block.pad(block.local(x)))), block, x)
    torch.testing.assert_close(output_and_gradients(block, block, x), expected)
