"""`nasyolo init`: writes a space for one dataset, device and budget."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import torch

from nasyolo.commands.init_deployment import Deployment
from nasyolo.commands.init_space import InitSpace, OutOfReach
from nasyolo.data import Dataset, read_dataset
from nasyolo.data.statistics import Statistics
from nasyolo.families import MODELS
from nasyolo.latency import TimingOptions
from nasyolo.latency.meters import meter_for
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.models.pretrained import kept_class_width
from nasyolo.models.weights import model_of, models_held, named_files
from nasyolo.search.budget import Budget
from nasyolo.space import Architecture
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import first_free, write_text
from nasyolo.utils.hardware import choose_device, on_threads
from nasyolo.utils.observer import Observer


@on_threads(1)  # it only traces networks
def init(
    data: Path,
    budget_ms: float,
    models: Sequence[str],
    weights: Sequence[str],
    out: Path | None,
    timing: TimingOptions,
    observer: Observer,
) -> tuple[Path, str]:
    """Write the space, and return its file and its text."""
    if (in_weights := models_held(weights, models)) and set(models) - set(in_weights):
        raise InputError(f"--weights holds {' and '.join(in_weights)}, and --model names another. Drop --model.")
    dataset = read_dataset(data, with_test=False)
    out = out or first_free(Path("spaces", dataset.name), ".yaml")
    dataset.refuse_writing_in(out, "--out")
    text = space_text(dataset, Budget(budget_ms), in_weights or models, weights, timing, choose_device(None), observer)
    write_text(out, text, new=True)
    return out, text


def space_text(
    dataset: Dataset,
    budget: Budget,
    models: Sequence[str],
    weights: Sequence[str],
    timing: TimingOptions,
    device: torch.device,
    observer: Observer,
) -> str:
    checkpoints = {model_of(file, models or list(MODELS)): read_checkpoint(file) for file in named_files(weights)}
    widths = {model: kept_class_width(found, model, dataset.classes) for model, found in checkpoints.items()}
    new_meter = partial(meter_for, timing, device, len(dataset.classes), observer, widths)
    observer.notice(f"Measuring latency on {(target := new_meter().target)}.")
    latency = cache(lambda architecture: new_meter().glance(architecture))  # one meter would keep every network
    statistics, prunes = Statistics.of(dataset.splits["train"]), [word.lower() for word in weights] != ["none"]
    activations = {model: found.activation for model, found in checkpoints.items()}
    own = next((found.own for found in checkpoints.values() if found.own), None)

    def deployment_for(stock: Architecture) -> Deployment:
        meter = new_meter()  # a user's command may not take an int8 file
        return Deployment.of(stock, meter, may_quantise=meter.is_quick and not timing.precision)

    limit = budget.limit_ms(latency)
    try:
        space = InitSpace.of(
            statistics,
            latency,
            limit,
            models,
            activations,
            deployment_for,
            prunes=prunes,
            base=budget.base,
            seeks_speed=budget.speedup == 1,
        )
    except OutOfReach as error:
        raise InputError(budget.out_of_reach(error.fastest, latency(error.fastest), limit, target) + ".") from None
    return replace(space, own=own).text(f"For {dataset.name}, within {limit:.3g} ms on {target}.")
