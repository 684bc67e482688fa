"""Writes a trained network into its folder, and scores it in the form in which it is delivered."""

from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from nasyolo import __version__
from nasyolo.blocks.layers import folded
from nasyolo.commands.export import difference
from nasyolo.commands.train_source import TrainSource
from nasyolo.data import Sample, read_dataset
from nasyolo.data.cache import CachedImages
from nasyolo.data.findings import Findings
from nasyolo.data.leaks import leaks
from nasyolo.data.seen import LEAKED, TRAIN, VAL, SeenImages
from nasyolo.data.sources import Hashes, perceptual_hashes, read_pixels
from nasyolo.families.detector import Detector
from nasyolo.inference.evaluator import coco_metrics, evaluate, precision_curves, summarised
from nasyolo.inference.model import OnnxModel
from nasyolo.inference.torch_forward import Forward, torch_forward
from nasyolo.inference.torch_model import TorchModel
from nasyolo.models import FLOAT_ONNX, ONNX, SEEN_IMAGES
from nasyolo.models.counts import count
from nasyolo.models.folder import TrainedModel
from nasyolo.training import pictures
from nasyolo.training.detect import detect_all, onnx_forward, onnx_graph
from nasyolo.training.inputs import Inputs
from nasyolo.training.job import Job
from nasyolo.utils.errors import InputError
from nasyolo.utils.hardware import CPU
from nasyolo.utils.observer import Observer


class TestSplit(NamedTuple):
    fair: list[Sample]
    leaked: list[Sample]  # from the source of a training or validation image
    hashes: Hashes  # of all three splits


@dataclass(frozen=True)
class ModelWriter:
    source: TrainSource
    inputs: Inputs
    out: Path
    observer: Observer

    def deliver(self, network: Detector, job: Job) -> dict[str, Any]:
        """Returns the metrics."""
        test = self._test_split()
        forward, gap = self._save(network, job, test)
        metrics = self._on_validation(network, forward, job)
        return metrics | {"onnx_difference": gap, "test": self._on_test(forward, job, test)}

    def _save(self, network: Detector, job: Job, test: TestSplit) -> tuple[Forward, float]:
        """Returns the model as it is delivered, and how far its fp32 ONNX file is from torch."""
        target, splits = self.source.target, self.inputs.dataset.splits
        on_cpu = network.cpu().to(memory_format=torch.contiguous_format)
        model = TrainedModel(job.architecture, job.data.classes, on_cpu)
        model.save(self.out, demo=self.inputs.demo)
        roles = {TRAIN: splits["train"], VAL: splits["val"], LEAKED: test.leaked}
        SeenImages.of(roles, test.hashes).save(self.out / SEEN_IMAGES)
        # With torch as its runtime, the folder itself is what was timed.
        is_converted = target is not None and target.precision != "fp32" and target.runtime != "torch"
        model.export(exact := self.out / (FLOAT_ONNX if is_converted else ONNX))
        gap = difference(TorchModel(model, CPU), OnnxModel(exact), splits["val"])
        if not is_converted:
            return torch_forward(folded(network), job.device, self.source.precision), gap
        model.export(self.out / ONNX, onnx_graph(network, job.data.train, self.source.precision))
        return onnx_forward((self.out / ONNX).read_bytes()), gap

    def _on_validation(self, network: Detector, forward: Forward, job: Job) -> dict[str, Any]:
        inputs, val, classes = self.inputs, job.data.val.samples, job.data.classes
        detections = detect_all(forward, job.data.val, job.architecture.recipe.batch)
        precision, recall = evaluate(val, detections, classes)
        losses = (
            [(step * job.epochs / job.steps, loss) for step, loss in job.checkpoint.losses] if job.checkpoint else []
        )
        pictures.save_curves(losses, precision_curves(precision, classes), self.out)
        pictures.save_samples(val, detections, classes, self.out)
        return (
            summarised(precision, recall, classes)
            | asdict(count(network, job.architecture.imgsz))
            | {
                "demo": inputs.demo,
                "data": inputs.data_name,
                "data_path": str(inputs.dataset.source),
                "split": "val",
                "images": len(job.data.val),
                "boxes": inputs.dataset.val_boxes,
                "precision": self.source.precision,
                "epochs": job.epochs,
                "seed": job.seed,
                "weights_loaded": network.loaded_share,
                "nasyolo": __version__,
            }
        )

    def _test_split(self) -> TestSplit:
        """It is first read here, so that nothing before can depend on it."""
        dataset = self.inputs.dataset
        seen, test = [*dataset.splits["train"], *dataset.splits["val"]], []
        try:
            test = read_dataset(dataset.source, to_train=False).splits.get("test", [])
        except InputError as error:  # the model is sound all the same
            self.observer.notice(f"The test split is not scored: {error}")
        hashes, digests = read_pixels([*seen, *test], Findings()) if test else (perceptual_hashes(seen), {})
        leaked = leaks(seen, test, hashes, digests)
        return TestSplit([sample for sample in test if sample not in leaked], list(leaked), hashes)

    def _on_test(self, forward: Forward, job: Job, test: TestSplit) -> dict[str, Any] | None:
        if not (test.fair or test.leaked):
            return None
        try:
            if not test.fair:
                raise InputError("its images, or their photos or videos, are also in training or validation.")
            if all(sample.ignored.all() for sample in test.fair):
                raise InputError("it has no labelled object.")
            images = CachedImages(test.fair, job.architecture.imgsz, job.data.val.file.with_name("test.rgb"))
        except InputError as error:
            self.observer.notice(f"The test split is not scored: {error}")
            return None
        with closing(images):
            detections = detect_all(forward, images, job.architecture.recipe.batch)
        return coco_metrics(test.fair, detections, job.data.classes) | {
            "images": len(test.fair),
            "left_out": len(test.leaked),
        }
