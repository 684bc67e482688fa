"""Writes a model for another runtime, and finds what that did to its output, score and latency."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nasyolo.blocks.layers import folded
from nasyolo.commands.model_data import ModelData
from nasyolo.commands.val import scorable, score
from nasyolo.data import Sample
from nasyolo.data.images import read_rgb
from nasyolo.data.letterbox import Letterbox
from nasyolo.data.sampling import calibration_sample
from nasyolo.inference.model import Model, OnnxModel, OpenVinoModel
from nasyolo.inference.precision import in_precision
from nasyolo.inference.torch_model import ExportedProgram, TorchModel
from nasyolo.models.folder import TrainedModel
from nasyolo.models.onnx import metadata, to_onnx, with_metadata
from nasyolo.utils.errors import InputError, RunError
from nasyolo.utils.extras import extra
from nasyolo.utils.files import first_free, require_new, shown, staged
from nasyolo.utils.hardware import CPU
from nasyolo.utils.observer import Observer

CHECKED_IMAGES = 8
# In fp32: for scores, and for boxes as a share of the input's longer side or, where it is larger, of the value.
TOLERANCE = 2e-3
# Ultralytics knows an OpenVINO folder by this ending.
ENDINGS = {"onnx": ".onnx", "openvino": "_openvino_model", "torch": ".pt2"}


def export(
    folder: Path,
    observer: Observer,
    *,
    format_name: str = "onnx",
    precision: str = "fp32",
    dynamic_batch: bool = False,
    data: Path | None = None,
    out: Path | None = None,
) -> dict[str, Any]:
    if format_name == "torch" and (precision != "fp32" or dynamic_batch):
        raise InputError("--format torch is fp32 at batch 1. The other formats take --precision and --dynamic-batch.")
    if format_name == "openvino":
        extra(format_name)
    require_new(out, is_folder=format_name == "openvino")
    reference = TorchModel(TrainedModel.load(folder), CPU)
    name = "model" + f"-{precision}" * (precision != "fp32") + "-dynamic" * dynamic_batch
    out, own = out or first_free(folder / name, ENDINGS[format_name]), ModelData.of(folder)
    samples, examples = list[Sample](), list[Sample]()
    if data or own.exists or precision == "int8":
        dataset, split = own.read(data, None, observer)
        dataset.refuse_writing_in(out, "--out")
        samples = scorable(dataset, reference.classes, split)
        examples = calibration_sample(dataset.splits.get("train", samples)) if precision == "int8" else []
    else:
        observer.notice("The model's data cannot be found, so the export is not scored. Pass --data for that.")
    with staged(out, new=True) as draft:
        exported = _write(reference.trained, draft, format_name, precision, dynamic_batch, examples)
        gap = difference(reference, exported, samples)
        if not gap <= (TOLERANCE if precision == "fp32" else np.inf):
            raise RunError(f"The {format_name} export does not give the torch model's output, so it was not kept.")
    return {
        "file": shown(out),
        "format": format_name,
        "precision": precision,
        "dynamic_batch": dynamic_batch,
        "difference": gap,
        "images": len(samples),
        "map": score(exported, samples)["map"] if samples else None,
        "torch_map": score(reference, samples)["map"] if samples else None,
        "latency_ms": exported.latency_ms(),
        "timed_on": exported.timed_on,
    }


def difference(reference: Model, other: Model, samples: Sequence[Sample]) -> float:
    """The largest between their outputs, on the first few images or else on noise."""
    noise = np.random.default_rng(0).integers(256, size=(*reference.size, 3), dtype=np.uint8)
    gaps = []
    for pixels in (read_rgb(sample.image) for sample in samples[:CHECKED_IMAGES]) if samples else [noise]:
        expected = reference.run(inputs := Letterbox(pixels, reference.size).input[None])
        gap = np.abs(other.run(inputs) - expected)
        gaps += [(gap[:, :4] / np.maximum(np.abs(expected[:, :4]), max(reference.size))).max(), gap[:, 4:].max()]
    return float(np.max(gaps))


def _write(
    model: TrainedModel, path: Path, format_name: str, precision: str, dynamic_batch: bool, examples: Sequence[Sample]
) -> Model:
    size, deployed = model.architecture.imgsz, folded(model.network)
    if format_name == "torch":
        with warnings.catch_warnings(action="ignore"):
            torch.export.save(torch.export.export(deployed, (torch.zeros(1, 3, *size),)), path)
            return ExportedProgram(model, path)
    inputs = (Letterbox(read_rgb(sample.image), size).input[None] for sample in examples)
    # OpenVINO halves the weights itself.
    halved = format_name == "openvino" and precision == "fp16"
    graph = in_precision(to_onnx(deployed, size, dynamic_batch), "fp32" if halved else precision, inputs)
    if format_name == "openvino":
        OpenVinoModel.write(graph, metadata(size, model.classes), path, halved=halved)
        return OpenVinoModel(path)
    path.write_bytes(with_metadata(graph, size, model.classes))
    return OnnxModel(path)
