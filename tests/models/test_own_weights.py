"""A model folder of ours as `--weights`."""

from pathlib import Path

import pytest
import torch
from helpers import SMALLEST, architecture, as_if_trained, assert_same_output, words
from standins import InlinePool

from nasyolo.models.build import build
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.models.folder import TrainedModel
from nasyolo.models.pretrained import build_from
from nasyolo.training.job import _teacher, starting_network
from nasyolo.training.pruning.selection import smallest_table

NAMES = ["triangle", "disc", "square"]
BLOCKS = "attention: {neck.out.p3: se, inside.backbone.p3: lka}\nrepvgg: {backbone.p3: true}"


def saved(form):
    network = as_if_trained(build(form, 3), torch.rand(4, 3, 64, 64))
    TrainedModel(form, NAMES, network).save(Path("mine"), demo=False)
    return network


@pytest.mark.parametrize("model", SMALLEST)
@pytest.mark.parametrize("smallest", [False, True])
def test_a_pruned_model_grows_back_to_the_unpruned_shape_with_the_same_output(model, smallest):
    whole, image = architecture(f"model: {model}\nimgsz: 64\n{BLOCKS}"), torch.rand(1, 3, 64, 64)
    halved = {name: width // 2 for name, width in whole.layout.groups.items() if name in smallest_table(whole)}
    pruned = whole.with_channels(smallest_table(whole) if smallest else halved)
    expected = saved(pruned)(image)[:, [0, 1, 2, 3, 5, 6, 4]]
    for form in (pruned, whole):
        network = build_from(read_checkpoint(Path("mine")), form, sorted(NAMES)).eval()
        assert network.layout.shape == form.shape and network.loaded_share == 1
        assert_same_output(network(image), expected)


def test_a_search_from_a_folder_keeps_its_shape_and_blocks_and_learns_from_it(nasyolo, shapes, trained, report):
    network = saved(
        architecture(f"model: yolo11n\nimgsz: 96\nlevels: p3-p4\nwidth: 0.5\n{BLOCKS}\nchannels: {{backbone.p3: 32}}")
    )
    text = words(nasyolo("search", "--weights", "mine", "--data", shapes, "--speedup", 1.1, "--trials", 2).stdout)
    assert "as fast as mine, at" in text and report()["your_models"][0]["architecture"]["channels"] == {
        "backbone.p3": 32
    }
    image = torch.rand(1, 3, 64, 64)
    job = next(job for job in InlinePool.jobs if job.goal and job.architecture.imgsz.width == 96)
    assert_same_output(starting_network(job).eval()(image), expected := network(image)[:, [0, 1, 2, 3, 5, 6, 4]])
    teacher = _teacher(job)
    assert_same_output(teacher.network.decode(teacher(image)), expected)
