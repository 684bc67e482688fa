"""Writes a trained network into its folder, with its scores and pictures."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nasyolo import __version__
from nasyolo.commands.export import difference
from nasyolo.commands.train_history import history_of, write_history
from nasyolo.commands.train_source import TrainSource
from nasyolo.commands.val import evaluate_files
from nasyolo.data import Sample, read_dataset
from nasyolo.data.draw import save_tiles, tile_of
from nasyolo.data.findings import Findings
from nasyolo.data.leaks import leaks
from nasyolo.data.sampling import balanced
from nasyolo.data.seen import LEAKED, TRAIN, VAL, SeenImages
from nasyolo.data.sources import perceptual_hashes, read_pixels
from nasyolo.families.detector import Detector
from nasyolo.inference.model import Model, load_onnx
from nasyolo.inference.threshold import at_threshold, best_threshold, curves
from nasyolo.inference.torch_model import TorchModel
from nasyolo.models import CURVES, FLOAT_ONNX, HISTORY, ONNX, SAMPLES, SEEN_IMAGES
from nasyolo.models.counts import count
from nasyolo.models.folder import TrainedModel
from nasyolo.report.curves import save_curves
from nasyolo.training.conversion import Conversion
from nasyolo.training.inputs import Inputs
from nasyolo.training.job import Job
from nasyolo.training.validation import evaluate_cached
from nasyolo.utils.errors import InputError
from nasyolo.utils.hardware import CPU
from nasyolo.utils.observer import Observer

SHOWN_IMAGES = 6


@dataclass(frozen=True)
class ModelWriter:
    source: TrainSource
    inputs: Inputs
    job: Job
    out: Path
    observer: Observer

    def write(self, network: Detector) -> dict[str, Any]:
        """Save the network, export it and score it. Return the metrics."""
        job, dataset = self.job, self.inputs.dataset
        on_cpu = network.cpu().to(memory_format=torch.contiguous_format)
        trained = TrainedModel(job.architecture, job.data.classes, on_cpu)
        trained.save(self.out, demo=self.inputs.demo)
        test, leaked = self._record_seen_images()
        model, onnx_difference = self._export(trained)
        val = evaluate_cached(model, job.data.val)
        threshold = at_threshold(matches := val.match(), conf := best_threshold(matches), job.data.classes)
        for file in (file for name in (ONNX, FLOAT_ONNX) if (file := self.out / name).exists()):
            replace(trained, conf=conf).export(file, file.read_bytes())
        if history := history_of(job, job.checkpoint.losses if job.checkpoint else []):
            history[-1]["map"] = val.metrics["map"]
            write_history(self.out / HISTORY, history)
        save_curves(self.out / CURVES, val.precision_curves, curves(matches), threshold, job.data.classes, history)
        _save_samples(job.data.val.samples, val.detections, job.data.classes, conf, self.out)
        return {
            **val.metrics,
            **asdict(count(network, job.architecture.imgsz)),
            "threshold": threshold,
            "demo": self.inputs.demo,
            "data": self.inputs.data_name,
            "data_path": str(dataset.source),
            "split": "val",
            "images": len(job.data.val),
            "boxes": dataset.val_boxes,
            "precision": self.source.precision,
            "size_mb": (self.out / ONNX).stat().st_size / 1e6,
            "float_map": self._float_map(trained),
            "epochs": job.epochs if history else 0,
            "seed": job.seed,
            "weights_loaded": network.loaded_share,
            "nasyolo": __version__,
            "onnx_difference": onnx_difference,
            "test": self._score_test(model, conf, test, leaked) if test or leaked else None,
        }

    def _export(self, trained: TrainedModel) -> tuple[Model, float]:
        """Write the ONNX files. Return the model as it is delivered, and how far the fp32 file is from torch."""
        target, precision = self.source.target, self.source.precision
        # Where the runtime is torch, the folder itself is what was timed.
        is_converted = precision == "int8" or (precision == "fp16" and not (target and target.runtime == "torch"))
        trained.export(fp32_file := self.out / (FLOAT_ONNX if is_converted else ONNX))
        gap = difference(TorchModel(trained, CPU, "fp32"), load_onnx(fp32_file), self.job.data.val.samples)
        if not is_converted:
            return TorchModel(trained, self.job.device, precision), gap
        self.observer.notice(f"Converting to {precision}.")
        conversion = Conversion(trained, self.job.data.train, self.job.device)
        trained.export(self.out / ONNX, conversion.graph(precision, may_fine_tune=not self.source.unchanged))
        return load_onnx(self.out / ONNX), gap

    def _float_map(self, trained: TrainedModel) -> float | None:
        if self.source.precision == "fp32":
            return None
        return evaluate_cached(TorchModel(trained, self.job.device, "fp32"), self.job.data.val).metrics["map"]

    def _record_seen_images(self) -> tuple[list[Sample], list[Sample]]:
        """Save which images the model has seen. Return the unseen test images, and those that share a source."""
        dataset, test = self.inputs.dataset, []
        train, val = dataset.splits["train"], dataset.splits["val"]
        try:  # the test split is first read here, so that nothing before can depend on it
            test = read_dataset(dataset.source, to_train=False).splits.get("test", [])
        except InputError as error:
            self.observer.notice(f"The test split is not scored: {error}")
        seen = [*train, *val]
        hashes, digests = read_pixels([*seen, *test], Findings()) if test else (perceptual_hashes(seen), {})
        leaked = leaks(seen, test, hashes, digests)
        SeenImages.of({TRAIN: train, VAL: val, LEAKED: list(leaked)}, hashes).save(self.out / SEEN_IMAGES)
        return [sample for sample in test if sample not in leaked], list(leaked)

    def _score_test(self, model: Model, conf: float, test: list[Sample], leaked: list[Sample]) -> dict[str, Any] | None:
        try:
            if not test:
                raise InputError("its images, or their photos or videos, are also in training or validation.")
            if all(sample.ignored.all() for sample in test):
                raise InputError("it has no labelled object.")
            evaluation = evaluate_files(model, test)
            threshold = at_threshold(evaluation.match(), conf, model.classes)
            return evaluation.metrics | {"threshold": threshold, "images": len(test), "left_out": len(leaked)}
        except InputError as error:
            self.observer.notice(f"The test split is not scored: {error}")
            return None


def _save_samples(
    samples: Sequence[Sample], detections: Sequence[np.ndarray], classes: Sequence[str], conf: float, folder: Path
) -> None:
    """Draw a few images twice: with their labels, and with the predictions."""
    found, tiles = dict(zip(samples, detections, strict=True)), []
    for sample in balanced(samples, SHOWN_IMAGES):
        kept = found[sample][found[sample][:, 4] > conf]
        tiles += [tile_of(sample, classes, f"{sample.image.name}: labels"), tile_of(sample, classes, "predicted", kept)]
    save_tiles(tiles, folder / SAMPLES)
