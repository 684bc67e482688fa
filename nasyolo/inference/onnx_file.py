"""Opens an ONNX detector in any form that nasyolo or Ultralytics exports."""

import ast
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nasyolo.inference.ort import open_session
from nasyolo.models import LUMA
from nasyolo.space import Size
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import require_file

MAX_BYTES, MAX_BATCH, MAX_SIDE = 2 << 30, 256, 8192
DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
EXPORT_AGAIN = "Export it again with nasyolo or Ultralytics, or give the .pt that it was made from."


class OnnxFile:
    """Called with any number of fp32 RGB images, it returns fp32 output."""

    def __init__(self, file: Path) -> None:
        require_file(file, MAX_BYTES)
        try:
            self.session = open_session(file.read_bytes(), 1)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(f"{file} is damaged, or ONNX Runtime cannot load it ({str(error)[:200]}).") from None
        self.file, self.metadata = file, self.session.get_modelmeta().custom_metadata_map
        if (task := self.metadata.get("task", "detect")) != "detect":
            raise InputError(f"{file} is a model for the task '{task}', and nasyolo takes detectors.")
        match self.session.get_inputs():
            case [only] if only.type in DTYPES and len(only.shape) == 4 and only.shape[1] in (1, 3):
                self._input = only
            case _:
                raise InputError(f"{file} does not take one batch of grey or RGB images in floats. {EXPORT_AGAIN}")
        batch, _, *sides = (side if isinstance(side, int) else None for side in self._input.shape)
        self.batch, self.takes_any_size = batch, None in sides
        if missing := [key for key in ("names", *["imgsz"] * self.takes_any_size) if key not in self.metadata]:
            wanted = {"names": "`names`, its classes", "imgsz": "`imgsz`, its input size"}
            raise InputError(
                f"{file}: its metadata lacks {', and '.join(map(wanted.__getitem__, missing))}. {EXPORT_AGAIN}"
            )
        self.classes = self._stated("names", lambda names: [str(names[label]) for label in range(len(names))])
        self.size = self._stated("imgsz", lambda both: Size(*map(int, both))) if None in sides else Size(*sides)  # type: ignore[arg-type]
        if (batch or 1) > MAX_BATCH or max(self.size) > MAX_SIDE:
            raise InputError(f"{file}: an ONNX file may take at most {MAX_BATCH} images of {MAX_SIDE} px at once.")
        self.has_nms = (
            self._stated("args", lambda arguments: arguments.get("nms") is True) if "args" in self.metadata else False
        )
        self.gives_rows = self.has_nms or self.metadata.get("end2end") == "True"  # of corners, score and class
        self._check_output()

    def _stated[T](self, key: str, read: Callable[[Any], T]) -> T:
        try:
            return read(ast.literal_eval(self.metadata[key]))
        except ValueError, SyntaxError, TypeError, LookupError, AttributeError, RecursionError, MemoryError:
            raise InputError(f"{self.file}: `{key}` in its metadata is damaged. {EXPORT_AGAIN}") from None

    def _check_output(self) -> None:
        try:
            shape = self(np.zeros((1, 3, *self.size), np.float32)).shape
        except Exception as error:
            raise InputError(f"{self.file} is damaged: it fails on an image ({str(error)[:200]}).") from None
        if len(shape) != 3 or (shape[2] != 6 if self.gives_rows else shape[1] != 4 + len(self.classes)):
            raise InputError(
                f"{self.file}: its output has the shape {list(shape)}, which is not that of a detector with "
                f"{len(self.classes)} classes. {EXPORT_AGAIN}"
            )

    def feed(self, images: ArrayLike) -> np.ndarray:
        """Return the images as the graph takes them. A fixed batch is filled with repeats."""
        inputs = np.asarray(images)
        if self._input.shape[1] == 1:
            inputs = np.einsum("bchw,c->bhw", inputs, np.array(LUMA, np.float32))[:, None]
        if self.batch and len(inputs) < self.batch:
            inputs = np.resize(inputs, (self.batch, *inputs.shape[1:]))
        return inputs.astype(DTYPES[self._input.type], copy=False)

    def __call__(self, images: ArrayLike) -> np.ndarray:
        inputs = np.asarray(images)
        parts = np.split(inputs, range(size := self.batch or len(inputs), len(inputs), size))
        outputs = [self.session.run(None, {self._input.name: self.feed(part)})[0][: len(part)] for part in parts]
        return (np.concatenate(outputs) if outputs[1:] else outputs[0]).astype(np.float32, copy=False)
