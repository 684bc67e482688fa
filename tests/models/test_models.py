"""The contract of a detector, for every model and block in the registries."""

import copy
import os
import random
from dataclasses import replace

import onnx
import pytest
import torch
from helpers import SMALLEST, architecture, as_if_trained, assert_same_output
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from nasyolo.blocks import BLOCKS
from nasyolo.blocks.cot import CoT
from nasyolo.blocks.layers import folded
from nasyolo.families import MODELS
from nasyolo.families.detector import Targets
from nasyolo.families.layers import Bottleneck
from nasyolo.families.layout import sites_of
from nasyolo.inference.ort import open_session
from nasyolo.models import INPUT
from nasyolo.models.build import add_blocks, build
from nasyolo.models.counts import count, parameters
from nasyolo.models.onnx import to_onnx
from nasyolo.space import Block
from nasyolo.utils.errors import InputError

TEST_ALL = os.environ.get("NASYOLO_TEST_ALL")
CHANGES = {name: f"attention: {{'*': {name}}}" for name in BLOCKS} | {"repvgg": "repvgg: {'*': true}"}


def spec(model, change=""):
    return architecture(f"model: {model}\nimgsz: 64x96\n{change}")


def targets(boxes, labels=None, ignored=None):
    boxes = torch.tensor([boxes], dtype=torch.float32).view(1, -1, 4)
    ignored = torch.tensor([ignored or [False] * boxes.shape[1]])
    counted = ~ignored & (boxes[..., 2] > boxes[..., 0])
    return Targets(boxes, torch.tensor([labels or [0] * boxes.shape[1]]), counted, ignored)


# Large enough, and on every level, so that each branch of the head is given an object.
OBJECTS = targets([[2, 2, 22, 22], [30, 8, 92, 62], [0, 0, 96, 64], [4, 30, 34, 62]], [0, 1, 2, 1])


@pytest.mark.parametrize(
    ("model", "published"),
    {
        "yolo11n": 2_624_080,
        "yolo11s": 9_458_752,
        "yolo11m": 20_114_688,
        "yolo11l": 25_372_160,
        "yolo11x": 56_966_176,
        "yolov8n": 3_157_200,
        "yolov8s": 11_166_560,
        "yolov8m": 25_902_640,
        "yolov8l": 43_691_520,
        "yolov8x": 68_229_648,
        "yolo26n": 2_572_280,
        "yolo26s": 10_009_784,
        "yolo26m": 21_896_248,
        "yolo26l": 26_299_704,
        "yolo26x": 58_993_368,
        "yolox-nano": 912_159,
        "yolox-tiny": 5_055_855,
        "yolox-s": 8_968_255,
        "yolox-m": 25_326_495,
        "yolox-l": 54_208_895,
        "yolox-x": 99_071_455,
    }.items(),
)
def test_stock_parameter_counts(model, published):
    with torch.device("meta"):
        assert parameters(build(spec(model), 80)) == published


def sampled_shapes():
    """Yield every range of levels with random factors, on each family in turn."""
    draws, runs = random.Random(0), [f"p{low}-p{high}" for low in range(2, 6) for high in range(low, 6)]
    for turn, levels in enumerate(runs):
        for model in SMALLEST if TEST_ALL else [SMALLEST[turn % len(SMALLEST)]]:
            width, head, depth = (
                draws.choice(factors) for factors in ([0.25, 0.4, 0.75, 1.6], [0.25, 0.6, 1.5], [0.5, 2])
            )
            shape = f"levels: {levels}\nwidth: {width}\nhead_width: {head}\ndepth: {depth}\n"
            yield pytest.param(model, shape, id=f"{model}-{levels}")


SHAPES = [*(pytest.param(model, "", id=model) for model in SMALLEST), *sampled_shapes()]


def mixture(shift, model, shape=""):
    layout, blocks = spec(model, shape).layout, {}
    for index, site in enumerate(sites_of(layout.shape.levels)):
        names = [name for name in BLOCKS if not Block.of(name).misfit(layout, site)]
        blocks[site] = names[(index + shift) % len(names)]
    return f"attention: {blocks}\n{CHANGES['repvgg']}"


# A mixture puts the blocks in turn along the sites. These cover each kind of layer, and each family with a short
# backbone and with no neck.
# NASYOLO_TEST_ALL=1 adds every scale, every range of levels, and each block alone.
MIXED = [
    ("yolo11n", ""),
    ("yolox-nano", ""),
    ("yolo11l", "levels: p2-p3\nwidth: 0.25\nhead_width: 0.5\n"),
    ("yolo11n", "levels: p5\nwidth: 0.4\ndepth: 2\n"),
    ("yolox-nano", "levels: p2-p4\nwidth: 0.25\nhead_width: 1.5\n"),
    ("yolox-s", "levels: p3\nwidth: 0.4\ndepth: 0.5\n"),
    ("yolov8n", "levels: p3-p4\nwidth: 0.5\n"),
    ("yolo26n", "levels: p4-p5\nwidth: 0.5\n"),
]
if TEST_ALL:
    MIXED += [(model, "") for model in MODELS] + [case.values for case in sampled_shapes()]
FILLED = [
    *(pytest.param(*case, mixture(shift, *case), id=f"{case[0]}-mixed{shift}") for shift, case in enumerate(MIXED)),
    *(pytest.param(model, "", CHANGES[name], id=f"{model}-{name}") for model in MODELS for name in CHANGES if TEST_ALL),
]


@pytest.mark.parametrize(("model", "shape", "change"), FILLED)
def test_with_every_site_filled(model, shape, change):
    image, batch = torch.rand(1, 3, 64, 96), torch.rand(2, 3, 64, 96)
    bare = as_if_trained(build(spec(model, shape), 3), batch)
    network = add_blocks(copy.deepcopy(bare), spec(model, shape + change)).eval()
    idle = add_blocks(copy.deepcopy(bare), replace(spec(model, shape + change), start="identity")).eval()
    with torch.no_grad():
        assert_same_output(idle(image), bare(image))
    loss = network.train().loss(network.maps(image), OBJECTS)
    assert 0 < loss < torch.inf

    # The loss reaches only the levels that match an object; this reaches all.
    learning = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    reached = set()
    for _ in range(3):
        network.train().zero_grad()
        sum((level * torch.randn_like(level)).mean() for level in network.maps(image)).backward()
        with torch.no_grad():
            for name in learning.keys() - reached:
                if learning[name].grad.any():
                    reached.add(name)
                    learning[name] -= 1e-3 * learning[name].grad.sign()
    assert reached == learning.keys()

    deployed = folded(as_if_trained(network, batch))
    assert not any(isinstance(module, nn.BatchNorm2d) for module in deployed.modules())
    with torch.no_grad():
        assert_same_output(deployed(image), network(image))
    if model in SMALLEST:
        session = open_session(to_onnx(deployed, spec(model).imgsz), 1)
        assert_same_output(session.run(None, {INPUT: image.numpy()})[0], deployed(image))


@pytest.mark.parametrize("classes", [1, 200])
@pytest.mark.parametrize(("model", "shape"), SHAPES)
def test_each_site_is_used_and_as_wide_as_its_layout_says(model, shape, classes):
    network, widths = build(spec(model, shape), classes).eval(), {}
    sites = sites_of(network.levels)

    def recorder(site):
        def make(inputs, outputs):
            channels, block = network.layout.channels[site], nn.Identity()
            block.register_forward_hook(lambda _, __, output: widths.update({site: (channels, output.shape[1])}))
            return block

        return make

    for site in sites:
        network.attach(site, recorder(site))
    assert network(torch.rand(1, 3, 64, 96)).shape == (
        1,
        4 + classes,
        sum(64 * 96 // 4**level for level in network.levels.detecting),
    )
    assert widths.keys() == set(sites) == network.layout.channels.keys()
    assert all(stated == seen for stated, seen in widths.values())


class TanhIfChosen(nn.Module):
    def __init__(self, site, chosen):
        super().__init__()
        self.site, self.chosen = site, chosen

    def forward(self, x):
        return x.tanh() if self.site in self.chosen else x


@pytest.mark.parametrize("levels", ["p3-p5", "p2-p3", "p3"])
@pytest.mark.parametrize("model", SMALLEST)
@torch.no_grad()
def test_sites_share_a_position_exactly_when_they_build_the_same_network(model, levels):
    image, chosen, by_output, by_position = torch.rand(2, 3, 64, 64), [], {}, {}
    network = as_if_trained(build(spec(model, f"levels: {levels}\nwidth: 0.5"), 3), image)
    for site in sites_of(network.levels):
        network.attach(site, lambda inputs, outputs, site=site: TanhIfChosen(site, chosen))
    for site in sites_of(network.levels):
        chosen[:] = [site]
        by_output.setdefault(network(image).numpy().tobytes(), []).append(site)
        by_position.setdefault(network.layout.position(site), []).append(site)
    assert sorted(by_output.values()) == sorted(by_position.values())


@pytest.mark.parametrize("model", SMALLEST)
def test_repvgg_deploys_as_the_stock_graph(model):
    stock, changed = (build(spec(model, change), 3) for change in ("", CHANGES["repvgg"]))
    assert parameters(changed) > parameters(stock)
    files = (to_onnx(folded(network), spec(model).imgsz) for network in (stock, changed))
    graphs = (onnx.load_from_string(file).graph for file in files)
    first, second = ([node.op_type for node in graph.node if node.op_type != "Identity"] for graph in graphs)
    assert first == second


@pytest.mark.parametrize("model", SMALLEST)
def test_flops_agree_with_torchs_own_counter(model):
    network = build(spec(model), 80)
    with FlopCounterMode(display=False) as counter:
        folded(network)(torch.zeros(1, 3, 64, 96))
    assert count(network, spec(model).imgsz).gflops == pytest.approx(counter.get_total_flops() / 1e9, rel=0.005)


@pytest.mark.parametrize("model", MODELS if TEST_ALL else [*SMALLEST, "yolo11l", "yolox-s"])
def test_cot_replaces_each_bottlenecks_second_conv(model):
    with torch.device("meta"):
        network = build(spec(model, "attention: {inside.*: {cot: {replace: true}}}\nrepvgg: {'*': true}"), 3)
        assert network(torch.empty(2, 3, 64, 96)).shape == (2, 7, 126)
    ends = [module[1] for module in network.stages.modules() if isinstance(module, Bottleneck)]
    assert len(ends) >= 8
    assert all(isinstance(end, CoT) for end in ends)


def test_a_head_that_the_classes_widen_is_checked_again():
    with pytest.raises(InputError, match=r"With 75 classes, cotnet cannot go at head\.cls\.p3"):
        build(spec("yolo11n", "attention: {head.cls.*: cotnet}"), 75)


def test_a_gates_elementwise_work_is_counted():
    size = spec("yolo11n").imgsz
    stock, gated = (count(build(spec("yolo11n", c), 3), size) for c in ("", "attention: {neck.out.p3: se}"))
    mean_and_product, convs = 2 * 64 * 8 * 12, 2 * 2 * 64 * 4
    assert (gated.gflops - stock.gflops) * 1e9 == pytest.approx(mean_and_product + convs, rel=0.02)


@pytest.mark.parametrize("model", SMALLEST)
def test_an_ignored_region_costs_nothing_and_an_empty_image_trains(model):
    network = build(spec(model), 3)
    maps = network.maps(torch.rand(1, 3, 64, 96))
    assert network.loss(maps, targets([[0, 0, 96, 64]], ignored=[True])) == 0
    background = network.loss(maps, targets([[0, 0, 0, 0]]))
    assert 0 < network.loss(maps, targets([[0, 0, 48, 64]], ignored=[True])) < background < network.loss(maps, OBJECTS)
    background.backward()
