"""Writes a model for another runtime, and measures what that does to its output, score and latency."""

import tempfile
import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nasyolo.blocks.layers import folded
from nasyolo.commands.model_data import ModelData
from nasyolo.commands.val import samples_to_score, score
from nasyolo.data import Dataset, Sample
from nasyolo.data.cache import CachedImages
from nasyolo.data.images import read_rgb
from nasyolo.data.letterbox import Letterbox
from nasyolo.data.sampling import calibration_sample
from nasyolo.inference.model import ExportedModel, Model, load_onnx, load_openvino
from nasyolo.inference.openvino import save_openvino
from nasyolo.inference.precision import in_precision
from nasyolo.inference.torch_model import TorchModel, load_trained, to_numpy
from nasyolo.latency.deployment import time_model
from nasyolo.models import ONNX
from nasyolo.models.folder import TrainedModel
from nasyolo.models.ultralytics_pt import save_for_ultralytics
from nasyolo.space import Size
from nasyolo.training.conversion import Conversion
from nasyolo.utils.errors import InputError, RunError
from nasyolo.utils.extras import extra
from nasyolo.utils.files import atomic_write, display_path, first_free, require_new, size_mb
from nasyolo.utils.hardware import CPU
from nasyolo.utils.observer import Observer

CHECKED_IMAGES = 8
# The largest `difference` from the torch model that an fp32 export may have.
TOLERANCE = 2e-3
# Ultralytics recognises an OpenVINO folder by its ending.
ENDINGS = {"onnx": ".onnx", "openvino": "_openvino_model", "torch": ".pt2", "ultralytics": ".pt"}


def export(
    path: Path,
    observer: Observer,
    format_name: str,
    precision: str,
    dynamic_batch: bool,
    *,
    data: Path | None,
    out: Path | None,
    size: Size | None = None,
) -> dict[str, Any]:
    if format_name in ("torch", "ultralytics") and (precision != "fp32" or dynamic_batch):
        raise InputError(f"--format {format_name} takes no --precision or --dynamic-batch. ONNX and OpenVINO do.")
    if format_name == "ultralytics" and out and out.suffix != ".pt":
        raise InputError(f"--out {out}: Ultralytics needs a name that ends in .pt.")
    if format_name == "openvino":
        extra(format_name)
    require_new(out, is_folder=format_name == "openvino")
    trained, model_data = load_trained(path).resized(size), ModelData(path)
    stem = path / "model" if path.is_dir() else path.with_suffix("")
    stem = stem.with_name(stem.name + f"-{precision}" * (precision != "fp32") + "-dynamic" * dynamic_batch)
    out, reference = out or first_free(stem, ENDINGS[format_name]), TorchModel(trained, CPU, "fp32")
    if model_data.metrics.get("precision") == "int8" and precision != "int8":
        observer.notice(f"This export is {precision}. The speed that the search found is that of {ONNX}, in int8.")
    samples, examples = list[Sample](), list[Sample]()
    if data or model_data.exists or precision == "int8":
        dataset, split = model_data.read(data, None, observer)
        dataset.refuse_writing_in(out, "--out")
        samples = samples_to_score(dataset, split, trained.classes)
        examples = _calibration_images(dataset, trained.classes) if precision == "int8" else []
    else:
        observer.notice("The model's data cannot be found, so the export is not scored. Pass --data to score it.")
    with atomic_write(out, new=True) as temporary:
        exported = _write(trained, temporary, format_name, precision, dynamic_batch, examples)
        gap = difference(reference, exported, samples)
        if not gap <= (TOLERANCE if precision == "fp32" else np.inf):
            raise RunError(f"The {format_name} export does not give the torch model's output, so it was not kept.")
    latency_ms, timed_on = time_model(exported)
    return {
        "file": display_path(out),
        "format": format_name,
        "precision": precision,
        "dynamic_batch": dynamic_batch,
        "size_mb": size_mb(out),
        "difference": gap,
        "images": len(samples),
        "map": score(exported, samples)["map"] if samples else None,
        "torch_map": score(reference, samples)["map"] if samples else None,
        "latency_ms": latency_ms,
        "timed_on": timed_on,
    }


def _calibration_images(dataset: Dataset, classes: Sequence[str]) -> list[Sample]:
    if "train" not in dataset.splits:
        raise InputError(f"int8 is calibrated on training images, and {dataset.source} has none. Give other --data.")
    return calibration_sample(samples_to_score(dataset, "train", classes))


def difference(reference: Model, other: Model, samples: Sequence[Sample]) -> float:
    """Return the largest difference between two models' outputs, on the first few samples or else on noise."""
    noise = np.random.default_rng(0).integers(256, size=(*reference.size, 3), dtype=np.uint8)
    gaps = []
    for pixels in (read_rgb(sample.image) for sample in samples[:CHECKED_IMAGES]) if samples else [noise]:
        expected = reference.run(inputs := Letterbox(pixels, reference.size).input[None])
        gap = np.abs(other.run(inputs) - expected)
        # Boxes count as a share of the input's longer side, or of their value if that is larger.
        gaps += [(gap[:, :4] / np.maximum(np.abs(expected[:, :4]), max(reference.size))).max(), gap[:, 4:].max()]
    return float(np.max(gaps))


def _write(
    model: TrainedModel, path: Path, format_name: str, precision: str, dynamic_batch: bool, examples: Sequence[Sample]
) -> ExportedModel:
    """Write the export, and return it loaded again."""
    name, size = model.architecture.model, model.architecture.imgsz
    if format_name == "ultralytics":
        stock = save_for_ultralytics(model, path)
        run = to_numpy(lambda images: stock(images)[0], 1)
        return ExportedModel(run, name, model.classes, size, runtime="torch", threads=torch.get_num_threads())
    if format_name == "torch":
        with warnings.catch_warnings(action="ignore"):
            torch.export.save(torch.export.export(folded(model.network), (torch.zeros(1, 3, *size),)), path)
            run = to_numpy(torch.export.load(path).module(), 1)  # loading can run code, so only our own file is loaded
        return ExportedModel(run, name, model.classes, size, runtime="torch", threads=torch.get_num_threads())
    openvino_fp16 = format_name == "openvino" and precision == "fp16"  # OpenVINO converts the weights itself
    if precision == "int8":
        with (
            tempfile.TemporaryDirectory() as scratch,
            closing(CachedImages(examples, size, Path(scratch, "train.rgb"))) as images,
        ):
            graph = Conversion(model, images).graph(precision, dynamic_batch=dynamic_batch)
    else:
        graph = in_precision(model.graph(dynamic_batch), "fp32" if openvino_fp16 else precision, ())
    if format_name == "openvino":
        save_openvino(graph, model.metadata, path, fp16=openvino_fp16)
        return load_openvino(path)
    model.export(path, graph)
    return load_onnx(path)
