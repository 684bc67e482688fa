"""The contract of a block. Every block in the registry is held to it."""

from pkgutil import resolve_name

import pytest
import torch
from helpers import as_if_trained
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from nasyolo.blocks import BLOCKS
from nasyolo.blocks.layers import ConvNorm, folded
from nasyolo.blocks.repvgg import RepVGG
from nasyolo.cost.counts import parameters

VARIATIONS = [
    *((name, {}) for name in BLOCKS),
    ("triplet", {"reduction": 4, "kernel": 3}),
    ("lka", {"kernel": 12}),
    ("lka", {"kernel": 7, "dilation": 2}),
    ("cot", {"kernel": 5, "reduction": 4, "groups": 4}),
]
every_block = pytest.mark.parametrize(("name", "options"), VARIATIONS, ids=str)


def make(name, channels, **options):
    kind = BLOCKS[name]
    defaults = {key: option.default for key, option in kind.options.items()}
    return resolve_name(kind.implementation)(channels, **defaults | options)


@pytest.mark.parametrize(
    ("name", "options", "published"),
    [
        ("se", {}, 580),
        ("lka", {}, 9024),
        ("triplet", {}, 300),
        ("triplet", {"reduction": 16}, 780),
        ("cot", {}, 53_504),
    ],
)
def test_parameter_counts_at_64_channels(name, options, published):
    assert parameters(make(name, 64, **options)) == published


@every_block
@pytest.mark.parametrize("shape", [(1, 16, 1, 2), (1, 16, 2, 1), (2, 24, 5, 9)])
def test_starts_as_the_identity_in_training(name, options, shape):
    x = torch.randn(shape)
    torch.testing.assert_close(make(name, shape[1], **options).train()(x), x)


@every_block
def test_folding_changes_nothing(name, options):
    x = torch.randn(2, 16, 5, 9)
    block = as_if_trained(make(name, 16, **options), x)
    assert not torch.allclose(block(x), x, atol=1e-3)
    torch.testing.assert_close(folded(block)(x), block(x), atol=1e-4, rtol=1e-4)


@every_block
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_stays_finite_in_half_precision(name, options, dtype):
    x = 30 * torch.rand(1, 16, 80, 96)  # a sum over this map overflows fp16
    assert folded(as_if_trained(make(name, 16, **options), x)).to(dtype)(x.to(dtype)).isfinite().all()


def test_triplet_equals_the_papers_three_rotations():
    x = torch.randn(2, 8, 5, 9)
    block = as_if_trained(make("triplet", 8), x)

    def branch(gate, order):
        rotated = x.permute(order)
        pooled = torch.cat((rotated.max(1, keepdim=True).values, rotated.mean(1, keepdim=True)), 1)
        return (rotated * 2 * gate.unit(pooled).sigmoid()).permute(torch.tensor(order).argsort().tolist())

    turns = {block.unrotated: (0, 1, 2, 3), block.over_height: (0, 2, 1, 3), block.over_width: (0, 3, 1, 2)}
    torch.testing.assert_close(block(x), sum(branch(*turn) for turn in turns.items()) / 3)


def test_lka_sees_23_pixels():
    x = torch.randn(1, 4, 41, 41, requires_grad=True)
    as_if_trained(make("lka", 4), x)(x)[0, 0, 20, 20].backward()
    assert x.grad.abs().sum((0, 1, 2)).count_nonzero() == 23


@pytest.mark.parametrize(("stride", "published"), [(1, 41_344), (2, 41_216)])
def test_repvgg_parameter_counts(stride, published):
    block = RepVGG(ConvNorm(64, 64, 3, stride))
    assert (parameters(block), parameters(folded(block))) == (published, 36_928)


@given(st.sampled_from([4, 8]), st.sampled_from([4, 8]), st.sampled_from([1, 2]), st.sampled_from([1, 2, 4]))
def test_repvgg_starts_as_its_conv_and_folds_into_one(inputs, outputs, stride, groups):
    x = torch.randn(2, inputs, 7, 10)
    unit = as_if_trained(ConvNorm(inputs, outputs, 3, stride, groups, nn.SiLU()), x)
    block = RepVGG(unit).eval()
    torch.testing.assert_close(block(x), unit(x))
    deployed = folded(as_if_trained(block, x))
    torch.testing.assert_close(deployed(x), block(x), atol=1e-5, rtol=1e-4)
    assert [type(m) for m in deployed.modules() if list(m.parameters(recurse=False))] == [nn.Conv2d]
