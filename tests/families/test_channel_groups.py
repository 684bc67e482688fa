"""A network follows its table of channel groups, whatever widths the table holds."""

import random
import re
from dataclasses import replace
from pkgutil import resolve_name

import pytest
import torch
from helpers import architecture, as_if_trained, assert_same_output

from nasyolo.blocks.layers import folded
from nasyolo.families import MODELS
from nasyolo.families.detector import HEAD_KEYS
from nasyolo.families.layers import convs_of
from nasyolo.families.layout import sites_of
from nasyolo.inference.ort import open_session
from nasyolo.models import INPUT
from nasyolo.models.onnx import to_onnx
from nasyolo.models.transfer import transfer_weights
from nasyolo.space import Size

CASES = [
    ("yolo11n", "depth: 2"),
    ("yolo11m", "levels: p2-p3"),
    ("yolo11n", "levels: p5"),
    ("yolox-nano", "levels: p4-p5\ndepth: 2"),
    ("yolox-s", "levels: p2-p4"),
]
# The conv that outputs each group: a pattern of group names, and the conv's module name. STAGE stands for its body.
SHARED = {r"backbone\.stem": "stem", r".*\.(\w+\.(down|narrow))": r"stages.\1"}
PRODUCERS = {
    "yolo11": SHARED
    | {
        r"backbone\.p5\.pool\.middle": "sppf.cv1",
        r"backbone\.p5\.pool": "sppf.cv2",
        r"backbone\.p\d\.pool\.middle": "pool.cv1",
        r"backbone\.p\d\.pool": "pool.cv2",
        r"backbone\.p5\.psa": "psa.cv2",
        r"backbone\.p5\.psa\.(skip|main)": "psa.cv1",
        r"backbone\.p5\.psa\.(\d)\.(key|value)": r"psa.m.\1.attn.qkv",
        r"backbone\.p5\.psa\.(\d)\.middle": r"psa.m.\1.ffn.0",
        r"STAGE": "STAGE.cv2",
        r"STAGE\.(skip|main)": "STAGE.cv1",
        r"STAGE\.(\d)\.(?:middle|main)": r"STAGE.m.\2.cv1",
        r"STAGE\.(\d)\.skip": r"STAGE.m.\2.cv2",
        r"STAGE\.(\d)": r"STAGE.m.\2.cv3",
        r"STAGE\.(\d)\.(\d)\.middle": r"STAGE.m.\2.m.\3.cv1",
        r"head\.reg\.(\d)\.middle": r"box_branches.\1.0",
        r"head\.reg\.(\d)": r"box_branches.\1.1",
        r"head\.cls\.(\d)\.middle": r"class_branches.\1.0.1",
        r"head\.cls\.(\d)": r"class_branches.\1.1.1",
    },
    "yolox": SHARED
    | {
        r"backbone\.p5\.pool\.middle": "stages.p5.pool.conv1",
        r"backbone\.p5\.pool": "stages.p5.pool.conv2",
        r"backbone\.p\d\.pool\.middle": "pool.conv1",
        r"backbone\.p\d\.pool": "pool.conv2",
        r"STAGE": "STAGE.conv3",
        r"STAGE\.main": "STAGE.conv1",
        r"STAGE\.skip": "STAGE.conv2",
        r"STAGE\.(\d+)\.middle": r"STAGE.m.\2.conv1",
        r"STAGE\.(\d+)": r"STAGE.m.\2.conv2",
        r"head\.in\.(\d)": r"stems.\1",
        r"head\.(cls|reg)\.(\d)\.middle": r"\1_convs.\2.0",
        r"head\.(cls|reg)\.(\d)": r"\1_convs.\2.1",
    },
}


def producer_of(network, group):
    """Return the module that the group's name points to, with no help from the network's records."""
    group = re.sub(r"(head\.\w+)\.p(\d)", lambda match: f"{match[1]}.{HEAD_KEYS[int(match[2])]}", group)
    for pattern, module in PRODUCERS[network.layout.layer_kind.split()[0]].items():
        if match := re.fullmatch(pattern.replace("STAGE", r"(?:backbone|neck\.stage)\.([a-z]+\d)"), group):
            return network.get_submodule(match.expand(module.replace("STAGE", r"stages.\1.body")))
    raise AssertionError(f"No conv is expected to output {group}.")


def heads_of(groups, name):
    return groups[f"{name.rpartition('.')[0]}.heads"] if name.endswith((".key", ".value")) else 1


def random_layout(model, shape):
    """Return a layout in which no two groups have the same width."""
    layout, generator = architecture(f"model: {model}\n{shape}").layout, random.Random(0)
    groups = {name: generator.choice((2, 3)) for name in layout.groups}  # only the numbers of heads stay
    unused = generator.sample(range(4, len(groups) + 16), len(groups) + 12)
    for name in (name for name in groups if not name.endswith(".heads")):
        groups[name] = next(width for width in unused if width % heads_of(groups, name) == 0)
        unused.remove(groups[name])
    return replace(layout, groups=groups)


def network_of(layout):
    return resolve_name(MODELS[layout.model].implementation)(layout, 3)


@pytest.mark.parametrize(("model", "shape"), CASES)
def test_each_group_sets_the_width_of_the_conv_that_it_names(model, shape):
    network = network_of(random_layout(model, shape))
    expected = {}
    for name, width in network.layout.groups.items():
        if not name.endswith(".heads"):
            *_, conv = convs_of(producer_of(network, name)).values()
            expected[conv] = expected.get(conv, 0) + width * (2 if name.endswith(".key") else 1)
    assert [conv.conv.out_channels for conv in expected] == list(expected.values())


@pytest.mark.parametrize(("model", "shape"), CASES)
def test_blocks_get_the_widths_of_a_random_table(model, shape):
    network = network_of(random_layout(model, shape))
    for site in sites_of(network.levels):
        network.attach(site, lambda inputs, outputs: torch.nn.Conv2d(inputs, outputs, 1))
    assert network(torch.rand(2, 3, 32, 64)).isfinite().all()


@pytest.mark.parametrize(("model", "shape"), CASES)
@torch.no_grad()
def test_removing_the_dead_channels_of_every_group_changes_no_output(model, shape):
    """This fails if a conv's recorded groups differ from the tensors that it really reads and writes."""
    layout, images = random_layout(model, shape), torch.rand(2, 3, 64, 64)
    network, alive = as_if_trained(network_of(layout), images), {}
    for name, width in layout.groups.items():
        size = width // heads_of(layout.groups, name)
        dead = 0 if name.endswith((".key", ".heads")) else int(torch.randint(1, size, ()))
        alive[name] = torch.randperm(size) >= dead
    for conv in (conv for conv in convs_of(network).values() if conv.bn):
        mask = torch.cat([alive[name] for name in conv.outputs])
        for vector in (conv.bn.weight, conv.bn.bias):
            vector.view(-1, len(mask)).mul_(mask)
    widths = {name: int(mask.sum()) * heads_of(layout.groups, name) for name, mask in alive.items()}
    pruned = network_of(replace(layout, groups=widths)).eval()
    transfer_weights(network, pruned, set(network.parameters()))
    assert_same_output(pruned(images), network(images))
    torch.testing.assert_close(pruned.maps(images), network.maps(images), atol=1e-4, rtol=1e-4)


def test_unequal_halves_and_heads_export_to_onnx():
    images = torch.rand(2, 3, 64, 64)
    deployed = folded(as_if_trained(network_of(random_layout("yolo11n", "levels: p5")), images))
    session = open_session(to_onnx(deployed, Size(64, 64), dynamic_batch=True), 1)
    assert_same_output(session.run(None, {INPUT: images.numpy()})[0], deployed(images))
