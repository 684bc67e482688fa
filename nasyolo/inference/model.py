"""A trained model in any of its forms, ready to detect."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from nasyolo.data.letterbox import Letterbox, to_original
from nasyolo.inference import CONFIDENCE
from nasyolo.inference.openvino import compile_openvino
from nasyolo.inference.suppress import suppress
from nasyolo.latency.timing import Call, Clock, cpu_clock, interleave, summarise
from nasyolo.models import ONNX, stored_metrics
from nasyolo.space import Size
from nasyolo.utils.errors import InputError
from nasyolo.utils.extras import extra
from nasyolo.utils.files import require_file
from nasyolo.utils.yaml_nodes import read_document

OPENVINO_MODEL, OPENVINO_FACTS = "model.xml", "metadata.yaml"
MOST_BYTES = 2 << 30


class Model(ABC):
    """Several threads may use it at once."""

    classes: Sequence[str]
    size: Size
    timed_on: str
    batch = 1  # that it is fastest with

    @abstractmethod
    def run(self, inputs: np.ndarray) -> np.ndarray:
        """From [B, 3, H, W] in 0-1 to [B, 4 + classes, N]."""

    def detect(
        self, images: Iterable[np.ndarray], conf: float = CONFIDENCE, max_det: int | None = None
    ) -> list[np.ndarray]:
        """For each RGB image of bytes, [H, W, 3]: rows of left, top, right, bottom, score and class, best first."""
        fitted, found = (Letterbox(_checked(pixels), self.size) for pixels in images), list[np.ndarray]()
        while batch := list(islice(fitted, self.batch)):
            found += self.detect_fitted(batch, conf, max_det)
        return found

    def detect_fitted(self, batch: Sequence[Letterbox], conf: float, max_det: int | None) -> list[np.ndarray]:
        outputs = self.run(np.stack([each.input for each in batch]))
        return [
            to_original(suppress(output, conf, max_det), each.shift, each.scale, each.extent)
            for each, output in zip(batch, outputs, strict=True)
        ]

    def latency_ms(self) -> float:
        """Of the network alone, at batch 1."""
        return summarise(interleave([self._inference()], 18, self.clock)[0])[0]

    @property
    def clock(self) -> Clock:
        return cpu_clock(1)

    def _inference(self) -> Call:
        return partial(self.run, np.random.default_rng(0).random((1, 3, *self.size), np.float32))


class OnnxModel(Model):
    timed_on = "the CPU, onnxruntime, 1 thread"

    def __init__(self, file: Path) -> None:
        from nasyolo.inference.ort import open_session

        require_file(file, MOST_BYTES)
        try:
            self._session = open_session(file.read_bytes(), 1)
            facts = self._session.get_modelmeta().custom_metadata_map
            names, imgsz = (ast.literal_eval(facts[key]) for key in ("names", "imgsz"))
            self.classes, self.size = [str(names[label]) for label in range(len(names))], Size(*imgsz)
            [self._input] = self._session.get_inputs()
            [output] = self._session.run(None, {self._input.name: np.zeros((1, 3, *self.size), np.float32)})
            is_detector = facts.get("task", "detect") == "detect" and facts.get("end2end") != "True"
        except Exception:  # ONNX Runtime's errors share no base
            is_detector = False
        if not is_detector or output.shape[1:-1] != (4 + len(self.classes),):
            raise InputError(
                f"{file} is damaged, or is not a detector as nasyolo or Ultralytics export it without NMS."
            )

    def run(self, inputs: np.ndarray) -> np.ndarray:
        return self._session.run(None, {self._input.name: inputs})[0]


class OpenVinoModel(Model):
    timed_on = "the CPU, openvino, 1 thread"

    def __init__(self, folder: Path) -> None:
        facts = read_document(folder / OPENVINO_FACTS).entries()
        try:
            names = facts["names"].entries()
            self.classes = [names[str(label)].text for label in range(len(names))]
            self.size = Size(*(int(side.text) for side in facts["imgsz"].items()))
            self._compiled = compile_openvino(extra("openvino").Core().read_model(folder / OPENVINO_MODEL), 1)
        except KeyError, ValueError, TypeError, RuntimeError:
            raise InputError(f"{folder} is damaged, or was not exported by nasyolo.") from None

    @staticmethod
    def write(graph: bytes, facts: Mapping[str, Any], folder: Path, *, halved: bool) -> None:
        openvino = extra("openvino")
        folder.mkdir()
        openvino.save_model(openvino.Core().read_model(graph), folder / OPENVINO_MODEL, compress_to_fp16=halved)
        (folder / OPENVINO_FACTS).write_text(yaml.safe_dump(dict(facts)), encoding="utf-8")

    def run(self, inputs: np.ndarray) -> np.ndarray:
        return self._compiled.create_infer_request().infer(inputs)[0]

    @property
    def clock(self) -> Clock:
        return cpu_clock(1, in_caller=False)

    def _inference(self) -> Call:
        return partial(self._compiled, np.random.default_rng(0).random((1, 3, *self.size), np.float32))


def _checked(pixels: np.ndarray) -> np.ndarray:
    if not isinstance(pixels, np.ndarray) or pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise InputError("`detect` takes a list of RGB images, each a uint8 array of height × width × 3.")
    return pixels


def load_model(path: Path, device: str | None = None) -> Model:
    """A model folder or a stock .pt runs in torch, on that device. ONNX and OpenVINO run on the CPU."""
    if not path.exists():
        raise InputError(f"{path}: no such model. Give a model folder, an ONNX file or an Ultralytics .pt.")
    if path.suffix.lower() == ".pt2":
        raise InputError(f"{path}: loading a torch.export file can run code in it. Give the model's folder.")
    is_openvino = (path / OPENVINO_MODEL).exists()
    if is_openvino or path.suffix.lower() == ".onnx":
        if (device or "cpu").lower() not in ("cpu", "auto"):
            raise InputError(f"--device {device}: nasyolo runs {path} on the CPU. For a GPU, give the model's folder.")
        return OpenVinoModel(path) if is_openvino else OnnxModel(path)
    precision = stored_metrics(path).get("precision", "fp32")
    if precision == "int8" and (device or "cpu").lower() in ("cpu", "auto"):
        return OnnxModel(path / ONNX)  # the file that its scores belong to
    from nasyolo.inference.torch_model import TorchModel

    return TorchModel.load(path, device, precision)
