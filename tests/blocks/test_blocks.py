"""The contract of a block. Every block in the registry is held to it."""

from pkgutil import resolve_name

import pytest
import torch
from helpers import as_if_trained
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import silu, unfold

from nasyolo.blocks import BLOCKS
from nasyolo.blocks.layers import ConvNorm, folded
from nasyolo.blocks.repvgg import RepVGG
from nasyolo.inference.ort import open_session
from nasyolo.models import INPUT
from nasyolo.models.build import _make_block
from nasyolo.models.counts import parameters
from nasyolo.models.onnx import to_onnx
from nasyolo.space import Block, Size

VARIATIONS = [
    *((name, {}) for name in BLOCKS),
    ("triplet", {"reduction": 4, "kernel": 3}),
    ("lka", {"kernel": 12}),
    ("lka", {"kernel": 7, "dilation": 2}),
    ("cot", {"kernel": 5, "reduction": 4, "groups": 4, "gate": "tanh"}),
    ("triplet", {"norm": "layer"}),
    ("triplet", {"branches": "h"}),
    ("triplet", {"branches": "cw", "reduction": 8}),
    ("eca", {"kernel": 5}),
    ("cotnet", {"kernel": 5}),
]
every_block = pytest.mark.parametrize(("name", "options"), VARIATIONS, ids=str)


def make(name, channels, published=False, **options):
    kind = BLOCKS[name]
    defaults = {key: option.default for key, option in kind.options.items()}
    return resolve_name(kind.implementation)(channels, published=published, **defaults | options)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("se", {}, 580),
        ("eca", {}, 3),
        ("cbam", {}, 679),
        ("ca", {}, 1688),
        ("cotnet", {}, 26_744),
        ("lka", {}, 9024),
        ("triplet", {}, 300),
        ("triplet", {"reduction": 16}, 780),
        ("cot", {}, 53_504),
    ],
)
def test_parameter_counts_at_64_channels(name, options, expected):
    assert {parameters(make(name, 64, published, **options)) for published in (False, True)} == {expected}


@every_block
@pytest.mark.parametrize("shape", [(1, 16, 1, 2), (1, 16, 2, 1), (2, 24, 5, 9)])
def test_starts_as_the_identity_in_training(name, options, shape):
    x = torch.randn(shape)
    torch.testing.assert_close(make(name, shape[1], **options).train()(x), x)


@every_block
def test_as_published_it_acts_from_the_start(name, options):
    x = torch.randn(2, 16, 5, 9)
    assert (make(name, 16, published=True, **options)(x) - x).abs().mean() > 0.1


@every_block
@pytest.mark.parametrize("published", [False, True])
def test_folding_and_export_change_nothing(name, options, published):
    x = torch.randn(1, 16, 5, 9)
    block = as_if_trained(make(name, 16, published, **options), x)
    lifted = nn.Sequential(nn.Conv2d(3, 16, 1), folded(block))
    image = torch.rand(1, 3, 5, 9)
    exported = open_session(to_onnx(lifted, Size(5, 9)), 1).run(None, {INPUT: image.numpy()})[0]
    torch.testing.assert_close(torch.from_numpy(exported), lifted(image), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(block(x), x, atol=1e-3)
    torch.testing.assert_close(folded(block)(x), block(x), atol=1e-4, rtol=1e-4)


@every_block
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_stays_finite_in_half_precision(name, options, dtype):
    x = 30 * torch.rand(1, 16, 80, 96)  # a sum over this map overflows fp16
    assert folded(as_if_trained(make(name, 16, **options), x)).to(dtype)(x.to(dtype)).isfinite().all()


def test_triplet_equals_the_papers_three_rotations():
    x = torch.randn(2, 8, 5, 9)
    block = as_if_trained(make("triplet", 8, published=True), x)

    def branch(gate, order):
        rotated = x.permute(order)
        pooled = torch.cat((rotated.max(1, keepdim=True).values, rotated.mean(1, keepdim=True)), 1)
        return (rotated * gate.unit(pooled).sigmoid()).permute(torch.tensor(order).argsort().tolist())

    turns = {block.gates["c"]: (0, 1, 2, 3), block.gates["w"]: (0, 2, 1, 3), block.gates["h"]: (0, 3, 1, 2)}
    torch.testing.assert_close(block(x), sum(branch(*turn) for turn in turns.items()) / 3)


@pytest.mark.parametrize(("branch", "constant_along"), [("c", 1), ("h", 3), ("w", 2)])
def test_a_triplet_branch_weighs_the_axis_it_is_named_for(branch, constant_along):
    x = 1 + torch.rand(2, 8, 5, 9)
    weights = make("triplet", 8, published=True, branches=branch, norm="layer")(x) / x
    assert [bool(weights.std(axis).max() < 1e-5) for axis in (1, 2, 3)] == [
        axis == constant_along for axis in (1, 2, 3)
    ]


@pytest.mark.parametrize("published", [False, True])
def test_only_the_unrotated_gate_learns_during_the_warm_up(published):
    block = make("triplet", 8, published, warmup_epochs=2)
    for epoch, learning in ((1.9, "c"), (2, "chw")):
        block.on_epoch(epoch)
        block(torch.randn(2, 8, 5, 9)).square().sum().backward()
        assert "".join(name for name, gate in block.gates.items() if gate.unit.bn.weight.grad is not None) == learning


def test_cotnet_equals_unfolding_and_a_softmax():
    x = torch.randn(2, 16, 5, 9)
    block = as_if_trained(make("cotnet", 16, published=True), x)
    key = block.key(x).relu()
    kernels = block.embed(torch.cat((x, key), 1)).view(2, 2, 9, 5, 9).repeat(1, 8, 1, 1, 1)
    context = silu(block.norm((unfold(block.value(x), 3, padding=1).view(2, 16, 9, 5, 9) * kernels).sum(2)))
    shares = block.choose((context + key).mean((2, 3), keepdim=True)).view(2, 2, 16, 1, 1).softmax(1)
    torch.testing.assert_close(block(x), shares[:, 0] * context + shares[:, 1] * key)


@pytest.mark.parametrize(("channels", "kernel"), [(64, 3), (128, 5), (512, 5)])
def test_ecas_kernel_follows_the_width(channels, kernel):
    assert parameters(make("eca", channels)) == kernel


def test_lka_sees_23_pixels():
    x = torch.randn(1, 4, 41, 41, requires_grad=True)
    as_if_trained(make("lka", 4), x)(x)[0, 0, 20, 20].backward()
    assert x.grad.abs().sum((0, 1, 2)).count_nonzero() == 23


@pytest.mark.parametrize(("stride", "published"), [(1, 41_344), (2, 41_216)])
def test_repvgg_parameter_counts(stride, published):
    block = RepVGG(ConvNorm(64, 64, 3, stride), published=False)
    assert (parameters(block), parameters(folded(block))) == (published, 36_928)


@given(st.sampled_from([4, 8]), st.sampled_from([4, 8]), st.sampled_from([1, 2]), st.sampled_from([1, 2, 4]))
def test_repvgg_starts_as_its_conv_and_folds_into_one(inputs, outputs, stride, groups):
    x = torch.randn(2, inputs, 7, 10)
    unit = as_if_trained(ConvNorm(inputs, outputs, 3, stride, groups, nn.SiLU()), x)
    block = RepVGG(unit, published=False).eval()
    torch.testing.assert_close(block(x), unit(x))
    deployed = folded(as_if_trained(block, x))
    torch.testing.assert_close(deployed(x), block(x), atol=1e-5, rtol=1e-4)
    assert [type(m) for m in deployed.modules() if list(m.parameters(recurse=False))] == [nn.Conv2d]


def calibrated(name, channels, **options):
    return _make_block(Block.of(name, **options), "calibrated", channels, channels)


@every_block
@pytest.mark.parametrize("images", [1, 8])
def test_a_calibrated_start_stays_near_the_identity_and_folds_exactly(name, options, images):
    x = silu(torch.randn(images, 64, 6, 9) + torch.randn(images, 64, 1, 1))
    block = calibrated(name, 64, **options)
    assert (block(x) - x).norm() < 0.5 * x.norm()
    torch.testing.assert_close(folded(as_if_trained(block, x))(x), block(x), atol=1e-4, rtol=1e-4)
    assert parameters(folded(block)) == parameters(folded(make(name, 64, **options)))


def test_calibrated_se_tells_apart_images_whose_means_barely_differ():
    x = 1 + 0.05 * torch.randn(16, 64, 1, 1).expand(-1, -1, 4, 4)
    ours, published = (block.weights(x).std(0).mean() for block in (calibrated("se", 64), make("se", 64, True)))
    assert ours > 0.05 > 10 * published
