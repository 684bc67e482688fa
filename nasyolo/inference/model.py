"""The one path from images to boxes. Training's validation, `val`, `predict` and the timing all take it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nasyolo.data.letterbox import Letterbox, to_original
from nasyolo.families import MODELS
from nasyolo.families.postprocess import best_rows, non_max_suppression
from nasyolo.inference import CONFIDENCE, openvino
from nasyolo.models import METRICS, ONNX, THRESHOLD
from nasyolo.space import Size
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import read_json_object
from nasyolo.utils.yaml_nodes import read_document

if TYPE_CHECKING:
    from nasyolo.inference.torch_model import TorchModel


class Batch(NamedTuple):
    inputs: Any  # [B, 3, H, W] in 0-1: an array, or a tensor on any device
    placements: Sequence[tuple[np.ndarray, np.ndarray, tuple[int, ...]]]  # each image's arguments to `to_original`

    @classmethod
    def of(cls, images: Sequence[Letterbox]) -> Batch:
        inputs = images[0].input[None] if len(images) == 1 else np.stack([image.input for image in images])
        return cls(inputs, [(image.shift, image.scale, image.extent) for image in images])


@dataclass
class Model:
    """A detector in any runtime. Several threads may use it at once."""

    run: Callable[[Any], np.ndarray]  # the forward function, from [B, 3, H, W] to [B, 4 + classes, N]
    name: str | None  # a key of MODELS, which chooses the postprocessing. Without one, that is NMS.
    classes: Sequence[str]
    size: Size
    batch_size: int = 1
    conf: float | None = None  # the confidence threshold with the best F1 on its validation split
    rect: bool = False  # each image is padded only to a multiple of the stride, as Ultralytics runs a .pt
    gives_rows: bool = False  # `run` returns detections, as [B, K, 6]
    has_nms: bool = False  # inside its graph, with a confidence threshold of its own

    @property
    def postprocess(self) -> Callable[[np.ndarray, float, int | None], np.ndarray]:
        if self.gives_rows:
            return best_rows
        return resolve_name(MODELS[self.name].postprocess) if self.name else non_max_suppression

    def size_for(self, height: int, width: int) -> Size:
        return self.size.fitted(width / height) if self.rect else self.size

    def letterbox(self, pixels: np.ndarray) -> Letterbox:
        return Letterbox(_require_rgb(pixels), self.size_for(*pixels.shape[:2]))

    def detect(
        self, images: Iterable[np.ndarray], conf: float = CONFIDENCE, max_det: int | None = None
    ) -> list[np.ndarray]:
        """Return each RGB uint8 image's rows of left, top, right, bottom, score and class, best first."""
        batches = map(Batch.of, batched(map(self.letterbox, images), self.batch_size, strict=False))
        return [rows for batch in batches for rows in self.detect_batch(batch, conf, max_det)]

    def detect_batch(self, batch: Batch, conf: float, max_det: int | None) -> list[np.ndarray]:
        """Run the network, postprocess its output, and map the boxes back to the original images."""
        postprocess, outputs = self.postprocess, zip(self.run(batch.inputs), batch.placements, strict=True)
        return [to_original(postprocess(output, conf, max_det), *placement) for output, placement in outputs]


@dataclass(kw_only=True)
class ExportedModel(Model):
    """A model that runs from an exported file, on the CPU."""

    runtime: str
    threads: int = 1
    file: Path | None = None
    feed: Callable[[np.ndarray], np.ndarray] = np.asarray  # turns one image into the graph's own input
    takes_any_size: bool = False

    def __post_init__(self) -> None:
        if self.name and self.name not in MODELS:
            raise InputError(f"This file holds a {self.name}, which this nasyolo does not know. Upgrade nasyolo.")


def load_model(path: Path, device: str | None = None, size: Size | None = None) -> ExportedModel | TorchModel:
    """Load a model folder or a .pt into torch on that device. ONNX and OpenVINO run on the CPU."""
    if not path.exists():
        raise InputError(f"{path}: no such model. Give a model folder, an ONNX file or an Ultralytics .pt.")
    if path.suffix.lower() == ".pt2":
        raise InputError(f"{path}: loading a torch.export file can run code in it. Give the model's folder.")
    is_openvino, allows_cpu = (path / openvino.GRAPH).exists(), (device or "cpu").lower() in ("cpu", "auto")
    if is_openvino or path.suffix.lower() == ".onnx":
        if not allows_cpu:
            raise InputError(f"--device {device}: nasyolo runs {path} on the CPU. For a GPU, give the model's folder.")
        return _at_size(load_openvino(path) if is_openvino else load_onnx(path), size, path)
    precision = read_json_object(path / METRICS).get("precision", "fp32")
    if precision == "int8" and allows_cpu:
        return _at_size(load_onnx(path / ONNX), size, path / ONNX)  # the folder's scores are those of this file
    from nasyolo.inference.torch_model import load_torch

    return load_torch(path, device, precision, size)


def _at_size(model: ExportedModel, size: Size | None, path: Path) -> ExportedModel:
    if size and model.takes_any_size:
        return replace(model, size=size, rect=size.is_square)
    if size and size.fitted(model.size.width / model.size.height) != model.size:
        raise InputError(f"--imgsz {size}: {path} is fixed at {model.size} px. Export it with that --imgsz first.")
    return model


def load_onnx(file: Path) -> ExportedModel:
    from nasyolo.inference.onnx_file import OnnxFile

    graph, conf = OnnxFile(file), None
    with suppress(KeyError, ValueError):
        conf = float(graph.metadata[THRESHOLD])
    return ExportedModel(
        graph,
        graph.metadata.get("nasyolo_model"),
        graph.classes,
        graph.size,
        batch_size=1 if graph.takes_any_size else graph.batch or 1,
        conf=conf,
        rect=graph.takes_any_size and graph.size.is_square,
        gives_rows=graph.gives_rows,
        has_nms=graph.has_nms,
        runtime="onnxruntime",
        file=file,
        feed=graph.feed,
        takes_any_size=graph.takes_any_size,
    )


def load_openvino(folder: Path) -> ExportedModel:
    metadata = read_document(folder / openvino.METADATA).entries()
    try:
        names = metadata["names"].entries()
        classes = [names[str(label)].text for label in range(len(names))]
        size = Size(*(int(side.text) for side in metadata["imgsz"].items()))
        conf = float(metadata[THRESHOLD].text) if THRESHOLD in metadata else None
        forward = openvino.OpenVinoForward(folder / openvino.GRAPH, 1)
    except KeyError, ValueError, TypeError, RuntimeError:
        raise InputError(f"{folder} is damaged, or was not exported by nasyolo. Export it again.") from None
    name = metadata["nasyolo_model"].text if "nasyolo_model" in metadata else None
    return ExportedModel(forward, name, classes, size, conf=conf, runtime="openvino", file=folder)


def _require_rgb(pixels: np.ndarray) -> np.ndarray:
    if not isinstance(pixels, np.ndarray) or pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise InputError("`detect` takes a list of RGB images, each a uint8 array of height × width × 3.")
    return pixels
