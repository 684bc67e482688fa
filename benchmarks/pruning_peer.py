"""Torch-Pruning on the same network, trainer and batches. It needs `pip install torch-pruning`."""

import copy
from dataclasses import replace
from itertools import pairwise

import torch
from torch import nn

from nasyolo.blocks.layers import folded
from nasyolo.data.augment import Batches
from nasyolo.families.layers import Predictor
from nasyolo.families.yolo11.layers import Attention, Halved
from nasyolo.latency.runtimes.base import runtime_for
from nasyolo.latency.timing import ROUNDS, summarise, without_drift
from nasyolo.models.build import build
from nasyolo.training.job import Job, OnProgress, starting_network
from nasyolo.training.trainer import Trainer
from nasyolo.utils.hardware import CPU

RECIPES = [f"{importance} {scope}" for importance in ("taylor", "magnitude") for scope in ("global", "uniform")]
RECIPES += ["taylor global iterative"]
GRADIENT_BATCHES, BISECTIONS, SLACK, ITERATIONS = 16, 6, 1.05, 4


def fit(job: Job, recipe: str, on_progress: OnProgress) -> tuple[nn.Module, float]:
    """Adapt, prune to the latency of the job's table, and recover. Also return its latency as a share of that."""
    schedule, stock = job.schedule, job.architecture.unpruned()
    network = starting_network(replace(job, architecture=stock))
    batches = Batches(job.data.train.held_on(job.device), stock.recipe, stock.recipe.batch, (job.seed, 0), job.device)

    def train(network: nn.Module, steps: range) -> nn.Module:
        trainer = Trainer(network, schedule, job.device, pretrained=True)
        trainer.taken = steps.start
        for taken in steps:
            trainer.step(*batches.draw(mixing=schedule.mixing(taken)))
            on_progress(taken, 0)
        return trainer.finish()

    runtime, image = runtime_for(CPU), torch.rand(1, 3, *stock.imgsz)
    ours = runtime.load(folded(_random_weights(build(job.architecture, network.classes))), image)

    def share_of(network: nn.Module) -> float:
        timing = without_drift([runtime.load(folded(network).cpu(), image)], ours, 1.0, ROUNDS, runtime.clock)
        return summarise(timing.rounds[0])[0]

    def prune(network: nn.Module, limit: float) -> tuple[nn.Module, float]:
        for _ in range(GRADIENT_BATCHES):
            images, targets = batches.draw(mixing=True)
            network.loss(network.maps(images), targets).backward()
        low, high, chosen = 0.0, 0.9, None
        for _ in range(BISECTIONS):
            pruned = _pruned(network, recipe, ratio := (low + high) / 2, image)
            if (share := share_of(pruned)) <= SLACK * limit:
                high, chosen = ratio, (pruned, share)
            else:
                low = ratio
        assert chosen, "Torch-Pruning did not reach the latency"
        return chosen

    network = _with_halves_apart(train(network, range(schedule.pruning.start)))
    count, whole = ITERATIONS if recipe.endswith("iterative") else 1, share_of(network)
    starts = [schedule.pruning[len(schedule.pruning) * number // count] for number in range(count)]
    for number, steps in enumerate(pairwise([*starts, schedule.last]), 1):
        network, share = prune(network, whole ** (1 - number / count))
        network = train(network, range(*steps))
    return network, share


def _random_weights(network: nn.Module) -> nn.Module:
    for parameter in network.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)  # or the exporter merges equal tensors
    return network


def _with_halves_apart(network: nn.Module) -> nn.Module:
    """Write each split conv as two, as Torch-Pruning's own YOLO example does."""
    for part in [module for module in network.modules() if isinstance(module, Halved)]:
        whole, part.cv1 = part.cv1, nn.ModuleList()
        for rows in (slice(part.halves[0]), slice(part.halves[0], None)):
            part.cv1.append(half := copy.deepcopy(whole))
            for tensor in (*half.parameters(), half.bn.running_mean, half.bn.running_var):
                tensor.data = tensor.data[rows].clone()
            half.conv.out_channels = half.bn.num_features = len(half.conv.weight)
    return network


def _pruned(network: nn.Module, recipe: str, ratio: float, image: torch.Tensor) -> nn.Module:
    import torch_pruning as tp

    pruned, (importance, scope, *_) = copy.deepcopy(network).cpu(), recipe.split()
    for new, old in zip(pruned.parameters(), network.parameters(), strict=True):
        new.grad = None if old.grad is None else old.grad.to("cpu", copy=True)
    fixed = [module for module in pruned.modules() if isinstance(module, Predictor)]
    for attention in (module for module in pruned.modules() if isinstance(module, Attention)):
        fixed += [attention.qkv, attention.pe]
    tp.pruner.BasePruner(
        pruned,
        image,
        tp.importance.GroupTaylorImportance() if importance == "taylor" else tp.importance.GroupMagnitudeImportance(),
        pruning_ratio=ratio,
        global_pruning=scope == "global",
        isomorphic=scope == "global",
        round_to=16,
        ignored_layers=[*fixed, pruned.bins],
        forward_fn=lambda model, images: model.maps(images),
    ).step()
    pruned.zero_grad()
    return pruned
