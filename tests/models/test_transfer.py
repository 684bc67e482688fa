"""Tests the transfer of stock weights to other shapes."""

import pytest
import torch
from helpers import SMALLEST, architecture, as_if_trained, assert_same_output
from torch.optim.swa_utils import update_bn

from nasyolo.families.layers import convs_of
from nasyolo.models.build import build
from nasyolo.models.counts import parameters


def spec(model, shape=""):
    return architecture(f"model: {model}\nimgsz: 64x96\n{shape}")


def trained(model, classes=3):
    return as_if_trained(build(spec(model), classes), torch.rand(2, 3, 64, 96))


@pytest.mark.parametrize(("width", "depth"), [(0.5, 1), (0.75, 2), (0.375, 3)])
def test_a_scaled_yolo11_is_what_ultralytics_builds_at_that_scale(width, depth):
    from ultralytics.nn.tasks import DetectionModel, yaml_model_load

    config = yaml_model_load("yolo11n.yaml")
    config["scales"]["n"] = [0.5 * depth, 0.25 * width, 1024]
    reference = as_if_trained(DetectionModel(config, nc=3, verbose=False), torch.rand(2, 3, 64, 96))
    network, image = build(spec("yolo11n", f"width: {width}\ndepth: {depth}"), 3).eval(), torch.rand(1, 3, 64, 96)
    network.load_state_dict({network.local_name(name): tensor for name, tensor in reference.state_dict().items()})
    with torch.no_grad():
        assert_same_output(network(image), reference(image)[0])


@pytest.mark.parametrize("model", SMALLEST)
@pytest.mark.parametrize("levels", ["p3-p4", "p2-p5"])
def test_kept_layers_arrive_whole_and_the_share_counts_them(model, levels):
    stock = trained(model).state_dict()
    network = build(spec(model, f"levels: {levels}"), 3, stock)
    learned = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    kept = [name for name in learned if name in stock]
    assert all(torch.equal(learned[name], stock[name]) for name in kept)
    assert network.loaded_share == pytest.approx(
        sum(learned[name].numel() for name in kept) / parameters(network), 1e-3
    )
    assert 0.8 < network.loaded_share < 1


@pytest.mark.parametrize("model", SMALLEST)
def test_a_network_that_uses_half_its_channels_loses_nothing_at_half_the_width(model):
    """Each layer's live channels are scattered, so the output changes if any of them is matched wrongly."""
    stock, image = trained(model), torch.rand(1, 3, 64, 96)
    with torch.no_grad():
        for name, layer in convs_of(stock).items():
            # Attention's heads are laid out by width, so they cannot be halved exactly.
            if "attn.proj" in name:
                layer.bn.weight.zero_()
                layer.bn.bias.zero_()
            elif layer.bn:
                width = layer.conv.out_channels
                period = width // 2 if name.endswith(("body.cv1", "psa.cv1")) else width
                dead = torch.randperm(period, generator=torch.Generator().manual_seed(period))[: period // 2]
                for vector in (layer.bn.weight, layer.bn.bias):
                    vector.view(-1, period)[:, dead] = 0
        # YOLO11's box branch does not narrow with the width, so it keeps its dead channels.
        narrow = build(spec(model, "width: 0.5"), 3, stock.state_dict()).eval()
        assert parameters(narrow) < parameters(stock) / 2
        assert_same_output(narrow(image), stock(image))


@pytest.mark.parametrize("model", SMALLEST)
@pytest.mark.parametrize("shape", ["head_width: 0.5", "levels: p3-p4"])
def test_refitting_brings_the_outputs_closer_on_unseen_images(model, shape):
    examples, unseen = torch.nn.functional.interpolate(torch.rand(64, 3, 6, 9), (64, 96), mode="bilinear").split(
        [56, 8]
    )
    stock = build(spec(model), 3)
    networks = [
        stock,
        *(build(spec(model, shape), 3, stock.state_dict(), examples=source) for source in (None, lambda: examples)),
    ]
    with torch.no_grad():
        for network in networks:
            update_bn([examples], network)
        p3_maps = (network.eval().head({3: network.features(unseen)[3]}) for network in networks)
        wanted, transferred, refitted = (torch.cat(maps, 1) for maps in p3_maps)
    assert (refitted - wanted).square().mean() < 0.85 * (transferred - wanted).square().mean()


def test_cocos_wider_class_branch_is_narrowed_and_not_lost():
    coco = trained("yolo11n", 80).state_dict()
    network = build(spec("yolo11n"), 3, coco)
    name = "class_branches.0.0.1.conv.weight"
    filters = {row.numpy().tobytes() for row in coco[name]}
    assert all(row.numpy().tobytes() in filters for row in network.state_dict()[name])
    assert parameters(network) == parameters(build(spec("yolo11n"), 3))
    assert 0.999 < network.loaded_share < 1
