"""Removing channels physically must equal setting them to zero, which needs none of the cutting code."""

import numpy as np
import onnx
import pytest
import torch
from helpers import EVERY_BLOCK, SMALLEST, architecture, as_if_trained
from torch import nn

from nasyolo.blocks.layers import folded
from nasyolo.families.channels import prunable
from nasyolo.families.layers import convs_of
from nasyolo.inference.ort import OnnxForward
from nasyolo.models.build import build
from nasyolo.models.cut import Cut
from nasyolo.models.onnx import to_onnx
from nasyolo.models.transfer import channels_in
from nasyolo.space import parse_space
from nasyolo.training.pruning.cost import CostModel
from nasyolo.training.pruning.selection import removals, smallest_table
from nasyolo.training.pruning.trainer import ready_to_prune

IMAGES = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def random_path(spec, seed):
    random = np.random.default_rng(seed)
    saliency = {group: random.lognormal(0, 2) * random.random(width) for group, width in spec.layout.groups.items()}
    return list(removals(spec, saliency, CostModel(spec), {}))


def cut_of(network, spec, kept, widths):
    return Cut(network, spec.with_channels(prunable(widths)), {group: index.tolist() for group, index in kept.items()})


@torch.no_grad()
def silence(network, kept):
    """Zero the BatchNorms of the removed channels, and the last one of each removed branch."""
    for layer in convs_of(network).values():
        is_cut_off = layer.inputs and not any(len(kept[group]) for group in layer.inputs)
        channels = channels_in(network, layer.outputs, layer.heads)
        rows = [row for row, (group, index) in enumerate(channels) if is_cut_off or index not in kept[group]]
        for norm in (module for module in layer.modules() if isinstance(module, nn.BatchNorm2d)):
            norm.weight[rows] = norm.bias[rows] = 0


@pytest.mark.parametrize(
    ("text", "seed", "share"),
    [
        ("model: yolo11n", 0, 0.3),
        ("model: yolo11n", 1, 0.7),
        ("model: yolo11n\ndepth: 2\nwidth: 0.75", 2, 0.6),
        ("model: yolox-nano", 3, 0.6),
        ("model: yolox-tiny\nwidth: 0.5\nlevels: p3-p4", 4, 0.8),
        ("model: yolo11n\nrepvgg: {backbone.*: true, neck.stage.*: true}", 5, 0.5),
        ("model: yolox-nano\nrepvgg: {backbone.*: true}", 6, 0.5),
    ],
)
def test_a_cut_network_equals_the_whole_one_with_those_channels_at_zero(text, seed, share):
    spec = architecture(f"{text}\nimgsz: 64")
    network, path = as_if_trained(ready_to_prune(build(spec, 3), spec), IMAGES), random_path(spec, seed)
    kept, widths = path[round(share * len(path))]
    narrow, before = cut_of(network, spec, kept, widths).network.eval(), network(IMAGES)
    silence(network, kept)
    expected = network(IMAGES)
    assert not torch.allclose(before, expected, atol=0.1)
    torch.testing.assert_close(narrow(IMAGES), expected, atol=2e-3, rtol=1e-3)
    exported = OnnxForward(to_onnx(folded(narrow), spec.imgsz), 1)(IMAGES[:1].numpy())
    np.testing.assert_allclose(exported, expected[:1].detach(), atol=5e-3, rtol=2e-3)


@pytest.mark.parametrize("block", ["se", "lka", "cot", "ca"])
def test_a_block_keeps_the_weights_of_the_channels_that_stay(block):
    spec = architecture(f"model: yolo11n\nimgsz: 64\nattention: {{neck.out.p3: {block}}}")
    network = as_if_trained(build(spec, 3), IMAGES)
    kept = {group: np.arange(width) for group, width in spec.layout.groups.items()}
    kept["neck.stage.td3"] = staying = np.arange(64)[np.arange(64) % 4 != 1]
    narrow = cut_of(network, spec, kept, {group: len(index) for group, index in kept.items()}).network
    before, after = (list(n.attention["neck_out_p3"].parameters())[-1] for n in (network, narrow))
    torch.testing.assert_close(after, before[staying][:, staying] if before.ndim > 1 else before[staying])


@pytest.mark.parametrize("model", SMALLEST)
def test_every_table_on_a_path_is_a_valid_file_and_the_last_is_the_smallest(model):
    blocks = EVERY_BLOCK | {"inside.backbone.p4": {"cot": {"replace": True}}, "inside.backbone.p3": "cotnet"}
    spec = architecture(f"model: {model}\nimgsz: 64\nattention: {blocks}\nrepvgg: {{backbone.*: true}}")
    network, path = ready_to_prune(build(spec, 3), spec), random_path(spec, 0)
    assert prunable(path[-1][1]) == smallest_table(spec)
    for kept, widths in path[:: -len(path) // 4]:
        pruned = spec.with_channels(prunable(widths))
        assert parse_space(pruned.to_yaml()).first() == pruned
        assert cut_of(network, spec, kept, widths).network(IMAGES).shape == (2, 7, 84)
    assert all(width % 16 == 0 or width == spec.layout.groups[g] for _, w in path for g, width in prunable(w).items())


def test_the_deployed_graph_splits_no_feature_map_and_takes_its_softmax_over_the_last_axis():
    spec = architecture("model: yolo11n\nimgsz: 64\nlevels: p3-p4")
    nodes = onnx.load_from_string(to_onnx(folded(build(spec, 3)), spec.imgsz)).graph.node
    assert not [node for node in nodes if node.op_type in ("Split", "Slice") and "/body" in node.name]
    assert [node.attribute[0].i for node in nodes if node.op_type == "Softmax"] == [3]
