"""How many steps a block needs to solve a control, under each start.

YOLOX-nano has only its P3 level here, and the images are half as wide, so that a step is quick. The block is then the
only way to see the cue.
"""

import math
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import click
import torch
from control_data import CONTROLS, HEIGHT, RECIPE, write_control

from nasyolo.data import read_dataset
from nasyolo.data.augment import UNAUGMENTED, Batches
from nasyolo.data.cache import TrainingData
from nasyolo.families.detector import Detector, Targets
from nasyolo.models.build import build
from nasyolo.space import Architecture, parse_space
from nasyolo.space.architecture import STARTS
from nasyolo.training.schedule import Cosine
from nasyolo.training.trainer import Trainer
from nasyolo.utils.hardware import CPU, claim_cpu

WIDTH, STEPS, CHECK_EVERY, SOLVED = 256, 480, 20, 0.9
CASES = ("far", "se"), ("far", "triplet"), ("row", "ca")


@torch.no_grad()
def accuracy(network: Detector, images: torch.Tensor, targets: Targets) -> float:
    """Return the share of objects whose most confident nearby prediction has their class."""
    output, centres = network(images), (targets.boxes[..., :2] + targets.boxes[..., 2:]) / 2
    is_near = (output[:, None, :2] - centres[..., None]).abs().amax(2) < 5
    chosen = (output[:, None, 4:] * is_near[:, :, None]).amax(3).argmax(2)
    return (chosen == targets.labels)[targets.counted].float().mean().item()


def steps_to_solve(architecture: Architecture, data: TrainingData, seed: int) -> float:
    torch.manual_seed(seed)
    network, recipe = build(architecture, len(data.classes)), architecture.recipe
    trainer = Trainer(network, Cosine(recipe, STEPS), CPU, pretrained=False)
    batches = Batches(data.train, recipe, recipe.batch, seed, CPU)
    held_out = Batches(data.val, UNAUGMENTED, 32, 0, CPU).draw(mixing=False)
    while trainer.taken < STEPS:
        trainer.step(*batches.draw(mixing=False))
        if trainer.taken % CHECK_EVERY == 0 and accuracy(network, *held_out) > SOLVED:
            return trainer.taken
    return math.inf


@click.command(help=__doc__)
@click.option("--seeds", default=5, show_default=True)
def main(seeds: int) -> None:
    claim_cpu(1)
    for name, block in CASES:
        assert block in CONTROLS[name].winners
        network = f"model: yolox-nano\nimgsz: {HEIGHT}x{WIDTH}\nlevels: p3\nattention: {{neck.out.p3: {block}}}"
        architecture = parse_space(f"{network}\ntrain: {RECIPE}").first()
        with tempfile.TemporaryDirectory() as folder:
            dataset = read_dataset(write_control(name, Path(folder, "data"), width=WIDTH))
            data = TrainingData.decoded(dataset, architecture.imgsz, Path(folder, "cache"))
            for start in STARTS:
                steps = [steps_to_solve(replace(architecture, start=start), data, seed) for seed in range(1, seeds + 1)]
                print(f"{name:<4} {block:<8} {start:<11} median {statistics.median(steps):<4} {steps}", flush=True)


if __name__ == "__main__":
    main()
