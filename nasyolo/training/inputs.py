"""The dataset and the weights that the training options name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch

from nasyolo.data import Dataset, read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.data.demo import demo_dataset
from nasyolo.data.sampling import balanced
from nasyolo.data.statistics import Statistics
from nasyolo.families.activations import SILU
from nasyolo.latency import TypicalImage
from nasyolo.models.checkpoint import Checkpoint, model_path, read_checkpoint, weights_file
from nasyolo.models.weights import resolve_weights
from nasyolo.space import Architecture
from nasyolo.training import TrainingOptions
from nasyolo.training.job import Job
from nasyolo.training.length import Lengths
from nasyolo.training.own_model import OwnModel, misfit
from nasyolo.utils.file_watcher import FileWatcher
from nasyolo.utils.observer import Observer


@dataclass(frozen=True, kw_only=True)
class Inputs:
    options: TrainingOptions
    dataset: Dataset
    weights: dict[str, Path]
    device: torch.device
    sample: int | None = None  # how many of the training images are trained on, if not all

    @classmethod
    def resolve(
        cls, options: TrainingOptions, models: Sequence[str], device: torch.device, observer: Observer
    ) -> Inputs:
        dataset = read_dataset(options.data or demo_dataset(), with_test=False)
        for problem in dataset.problems:
            observer.notice(problem)
        weights = resolve_weights(options.weights or ["coco" if options.data else "none"], models)
        return cls(options=options, dataset=dataset, weights=weights, device=device)

    @property
    def demo(self) -> bool:
        return self.options.data is None

    @property
    def seed(self) -> int:
        return self.options.seed or 0

    @property
    def all_images(self) -> int:
        return len(self.dataset.splits["train"])

    @property
    def images(self) -> int:
        return self.sample or self.all_images

    def limited_to(self, images: int | None) -> Inputs:
        return replace(self, sample=images) if images and images < self.all_images else self

    @cached_property
    def sampled(self) -> Dataset:
        if not self.sample:
            return self.dataset
        splits = self.dataset.splits
        return replace(self.dataset, splits=splits | {"train": balanced(splits["train"], self.sample)})

    @cached_property
    def typical(self) -> TypicalImage:
        statistics = Statistics.of(self.dataset.splits["train"])
        return TypicalImage(statistics.long_side, statistics.aspect, statistics.objects_per_image)

    @property
    def aspect(self) -> float:
        return self.typical.aspect

    @cached_property
    def weights_files(self) -> FileWatcher:
        return FileWatcher(self.weights.values())

    @property
    def weights_digests(self) -> dict[str, str]:
        return {model: self.weights_files.digests[file] for model, file in self.weights.items()}

    @cached_property
    def activations(self) -> dict[str, str]:
        """The activation of each model whose weights do not use SiLU."""
        found = {model: read_checkpoint(file).activation for model, file in self.weights.items()}
        return {model: activation for model, activation in found.items() if activation != SILU}

    @property
    def data_name(self) -> str:
        return "demo" if self.demo else self.dataset.name

    @cached_property
    def user_weights(self) -> dict[str, Checkpoint]:
        """By model, the files that the user named, as opposed to getting them by `--weights coco`."""
        named = {weights_file(Path(word).expanduser()).resolve() for word in self.options.weights}
        return {model: read_checkpoint(file) for model, file in self.weights.items() if file in named}

    @cached_property
    def own_models(self) -> dict[str, OwnModel]:
        return {
            model: OwnModel.of(self.weights[model], model, checkpoint, self.dataset)
            for model, checkpoint in self.user_weights.items()
            if not misfit(checkpoint, self.dataset)
        }

    @property
    def lengths(self) -> Lengths:
        return Lengths(self.all_images, self.images, self.demo, self.options.epochs, self.options.batch)

    def job(self, architecture: Architecture, data: TrainingData, epochs: int, seed: int) -> Job:
        architecture = replace(architecture, recipe=architecture.recipe.overridden(batch=self.options.batch))
        return Job(
            architecture=architecture.with_epochs(epochs),
            data=data,
            weights=self.weights.get(architecture.model),
            seed=seed,
            device=self.device,
        )

    def describe(self) -> dict[str, str]:
        dataset = self.dataset
        origin = (
            "DEMO: generated shapes (pass --data to use your own)"
            if self.demo
            else f"{dataset.name} ({dataset.format})"
        )
        sample = f"; trials train on a class-balanced {self.images:,} of them" * bool(self.sample)
        return {
            "Data": f"{origin}, {len(dataset.classes)} classes, "
            f"{self.all_images:,} training and {len(dataset.splits['val']):,} validation images{sample}",
            "Weights": ", ".join(str(model_path(file)) for file in self.weights.values())
            or "none: training from scratch",
        }
