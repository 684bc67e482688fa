"""Compares the fused CPU kernels with torch's actual layers."""

import copy
from unittest import mock

import pytest
import torch
from helpers import SMALLEST, architecture
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.ao.nn import qat
from torch.ao.quantization import default_qat_qconfig
from torch.nn.utils import parametrize, prune

from nasyolo.blocks.layers import ConvNorm
from nasyolo.blocks.lka import LargeKernel
from nasyolo.families.layers import make_activation
from nasyolo.models.build import build
from nasyolo.space import Recipe
from nasyolo.training import norm_kernels
from nasyolo.training.fusion import fuse
from nasyolo.training.schedule import Cosine
from nasyolo.training.trainer import Trainer
from nasyolo.utils.hardware import on_threads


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
    activation=st.sampled_from(["silu", "relu"]),
)
def test_a_fused_unit_trains_as_torchs_does(channels, kernel, stride, height, gain, offset, activation):
    torch.manual_seed(0)
    fused = ConvNorm(4, channels, kernel, stride, act=make_activation(activation))
    nn.init.normal_(fused.bn.weight, std=gain)
    nn.init.normal_(fused.bn.bias)
    exact, x = copy.deepcopy(fused).double(), torch.randn(3, 4, height, 5) + offset
    fuse(fused)
    found = *output_and_gradients(fused, fused, x), *fused.buffers()
    for actual, expected in zip(
        found, (*output_and_gradients(exact, exact, x.double()), *exact.buffers()), strict=True
    ):
        assert (actual - expected).abs().max() <= 1e-3 * expected.abs().max()


@pytest.mark.parametrize("kernel", [1, 3])
def test_in_bf16_a_fused_unit_is_as_near_the_exact_result_as_torchs(kernel):
    plain, x = ConvNorm(8, 24, kernel, act=nn.SiLU()), torch.randn(4, 8, 9, 9)
    fused, exact = copy.deepcopy(plain), output_and_gradients(plain, plain, x)
    fuse(fused)
    found = [output_and_gradients(torch.autocast("cpu", torch.bfloat16)(u.forward), u, x) for u in (fused, plain)]
    for actual, unfused, expected in zip(*found, exact, strict=True):
        assert actual.dtype == unfused.dtype
        assert (actual - expected).norm() <= 2 * (unfused - expected).norm()


@pytest.mark.parametrize("halved", [False, True])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_fused_unit_hides_no_divergence(bad, halved):
    unit, x = ConvNorm(4, 8, act=nn.SiLU()), torch.randn(2, 4, 9, 9)
    x[0, 0, 0, 0] = bad
    fuse(unit)
    with torch.autocast("cpu", torch.bfloat16, enabled=halved):
        assert unit(x).isnan().all()


class DoubledConv(nn.Conv2d):
    def forward(self, x):
        return super().forward(x).relu() * 2


class ClippedNorm(nn.BatchNorm2d):
    def forward(self, x):
        return super().forward(x).clamp(max=1)


class ClippedSilu(nn.SiLU):
    def forward(self, x):
        return super().forward(x).clamp(max=1)


class ResidualUnit(ConvNorm):
    def forward(self, x):
        return x + super().forward(x)


def quantise(unit):
    unit.conv.qconfig = default_qat_qconfig
    unit.conv = qat.Conv2d.from_float(unit.conv)
    unit.conv.weight_fake_quant.activation_post_process.quant_min = -2  # coarse enough to see
    unit.conv.weight_fake_quant.activation_post_process.quant_max = 1


def clip_output(module, inputs, output):
    return output.clamp(max=0.5)


def clip_input(module, inputs):
    return inputs[0].clamp(max=0.5)


def clip_gradient(module, gradients, *_):
    return (gradients[0].clamp(max=0.1),)


CHANGES = {
    "conv hook": lambda unit: unit.conv.register_forward_hook(clip_output),
    "conv pre-hook": lambda unit: unit.conv.register_forward_pre_hook(clip_input),
    "conv backward hook": lambda unit: unit.conv.register_full_backward_hook(clip_gradient),
    "conv pruned": lambda unit: prune.l1_unstructured(unit.conv, "weight", 0.5),
    "conv parametrised": lambda unit: parametrize.register_parametrization(unit.conv, "weight", nn.ReLU()),
    "conv quantised": quantise,
    "conv subclass": lambda unit: setattr(unit.conv, "__class__", DoubledConv),
    "norm hook": lambda unit: unit.bn.register_forward_hook(clip_output),
    "norm pre-hook": lambda unit: unit.bn.register_forward_pre_hook(clip_input),
    "norm backward hook": lambda unit: unit.bn.register_full_backward_hook(clip_gradient),
    "norm backward pre-hook": lambda unit: unit.bn.register_full_backward_pre_hook(clip_gradient),
    "norm pruned": lambda unit: prune.l1_unstructured(unit.bn, "weight", 0.5),
    "norm parametrised": lambda unit: parametrize.register_parametrization(unit.bn, "weight", nn.Tanh()),
    "norm subclass": lambda unit: setattr(unit, "bn", ClippedNorm(4)),
    "norm frozen": lambda unit: unit.bn.eval(),
    "norm with a cumulative average": lambda unit: setattr(unit.bn, "momentum", None),
    "norm without statistics": lambda unit: setattr(unit.bn, "track_running_stats", False),
    "norm without weights": lambda unit: setattr(unit, "bn", nn.BatchNorm2d(4, affine=False)),
    "activation hook": lambda unit: unit.act.register_forward_hook(clip_output),
    "activation subclass": lambda unit: setattr(unit, "act", ClippedSilu()),
    "activation replaced": lambda unit: setattr(unit, "act", nn.Tanh()),
    "activation patched": lambda unit: setattr(unit.act, "forward", torch.tanh),
}


@pytest.mark.filterwarnings("ignore:torch.ao.quantization is deprecated")
@pytest.mark.parametrize("after_fusing", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_unit_trains_as_it_does_unfused(change, after_fusing):
    for kernel in (1, 3):
        plain, x = ConvNorm(4, 4, kernel, act=nn.SiLU()), torch.randn(3, 4, 6, 6)
        nn.init.normal_(plain.bn.weight, 2)
        fused = copy.deepcopy(plain)
        for step in (fuse, CHANGES[change]) if after_fusing else (CHANGES[change], fuse):
            step(fused)
        CHANGES[change](plain)
        with mock.patch.object(norm_kernels, "forward", wraps=norm_kernels.forward) as fused_kernel:
            found, expected = ((*output_and_gradients(unit, unit, x), *unit.buffers()) for unit in (fused, plain))
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)
        assert fused_kernel.called == change.startswith("conv")


def test_a_global_hook_sees_every_layer_of_a_fused_unit():
    unit, seen = ConvNorm(4, 4, act=nn.SiLU()), []
    fuse(unit)
    with nn.modules.module.register_module_forward_hook(lambda module, *_: seen.append(module)):
        unit(torch.randn(2, 4, 3, 3))
    assert seen == [unit.conv, unit.bn, unit.act, unit]


def test_a_unit_keeps_a_forward_of_its_own():
    plain, x = ResidualUnit(4, 4, act=nn.SiLU()), torch.randn(2, 4, 3, 3)
    fuse(fused := copy.deepcopy(plain))
    torch.testing.assert_close(fused(x), plain(x))


@pytest.mark.parametrize("model", SMALLEST)
def test_a_network_pruned_after_fusing_computes_what_it_does_unfused(model):
    plain, x = build(architecture(f"model: {model}\nwidth: 0.25"), 3).train(), torch.rand(4, 3, 96, 96)
    fuse(fused := copy.deepcopy(plain))
    for module in (*plain.modules(), *fused.modules()):
        if isinstance(module, nn.Conv2d):
            prune.l1_unstructured(module, "weight", 0.3)
            module.weight_orig.data.neg_()  # as a training step would, this leaves `weight` stale until the next call
    with mock.patch.object(norm_kernels, "forward", wraps=norm_kernels.forward) as fused_kernel:
        torch.testing.assert_close(fused.maps(x), plain.maps(x), atol=0.02, rtol=0)
    assert fused_kernel.call_count > 50


def test_a_finished_network_is_a_plain_one_again():
    network = build(architecture("model: yolo11n\nwidth: 0.25"), 3)

    def count_patched():
        return sum(bool({"forward", "_conv_forward"} & vars(module).keys()) for module in network.modules())

    with on_threads(1):
        trainer = Trainer(network, Cosine(Recipe(), 10), torch.device("cpu"), pretrained=False)
    assert count_patched() > 50
    trainer.finish()
    assert count_patched() == 0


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
