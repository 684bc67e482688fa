"""Turns a trained network into the ONNX graph that ships. Only training images have a say in it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from nasyolo.data.augment import Batches
from nasyolo.data.cache import CachedImages
from nasyolo.data.sampling import calibration_sample
from nasyolo.inference.evaluator import evaluate
from nasyolo.inference.model import Batch, Model
from nasyolo.inference.ort import OnnxForward
from nasyolo.inference.precision import in_precision
from nasyolo.models.folder import TrainedModel
from nasyolo.training.quantisation import fine_tuned
from nasyolo.training.validation import letterboxed
from nasyolo.utils.hardware import CPU

# Fine-tune if calibration costs the calibration images more points than this. Other images may lose a little more.
TOLERATED_LOSS = 0.3
FINE_TUNING_BATCH = 8


@dataclass(frozen=True)
class Conversion:
    trained: TrainedModel
    images: CachedImages  # for training, with labels that index the model's classes
    device: torch.device = CPU  # to fine-tune on
    heartbeat: Callable[[], None] = lambda: None

    def graph(self, precision: str, *, may_fine_tune: bool = True, dynamic_batch: bool = False) -> bytes:
        plain = self.trained.graph(dynamic_batch)
        graph = self._calibrated(plain, precision)
        if precision != "int8" or not may_fine_tune:
            return graph
        if (score := self._score(graph)) >= self._score(plain) - TOLERATED_LOSS:
            return graph
        tuned = self._calibrated(self._fine_tuned().graph(dynamic_batch), precision)
        return tuned if self._score(tuned) > score else graph

    def model(self, graph: bytes) -> Model:
        """Return a model that runs the graph on the CPU."""
        forward = OnnxForward(graph, torch.get_num_threads())
        return Model(forward, self.trained.architecture.model, self.trained.classes, self.images.size)

    @cached_property
    def _indices(self) -> list[int]:
        chosen = set(calibration_sample(self.images.samples))
        return [index for index, sample in enumerate(self.images.samples) if sample in chosen]

    def _examples(self) -> Iterator[Tensor]:
        for index in self._indices:
            yield letterboxed(self.images, [index]).inputs.contiguous()
            self.heartbeat()

    def _calibrated(self, graph: bytes, precision: str) -> bytes:
        return in_precision(graph, precision, (example.numpy() for example in self._examples()))

    def _score(self, graph: bytes) -> float:
        def read(positions: Sequence[int]) -> Batch:
            self.heartbeat()
            return letterboxed(self.images, [self._indices[position] for position in positions])

        samples = [self.images.samples[index] for index in self._indices]
        return evaluate(self.model(graph), samples, read).metrics["map"] or 0.0

    def _fine_tuned(self) -> TrainedModel:
        def draw() -> Tensor:
            self.heartbeat()
            return batches.draw(mixing=False)[0]

        batches = Batches(self.images, self.trained.architecture.recipe, FINE_TUNING_BATCH, 0, self.device)
        return replace(self.trained, network=fine_tuned(self.trained.network, self._examples(), draw, self.device))
