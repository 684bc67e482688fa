"""Runs and saves OpenVINO models, on the CPU."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from nasyolo.utils.extras import extra

GRAPH, METADATA = "model.xml", "metadata.yaml"


class OpenVinoForward:
    def __init__(self, graph: bytes | Path, threads: int) -> None:
        # By default OpenVINO computes in bf16 wherever the CPU can.
        settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        core = extra("openvino").Core()
        self.compiled, self._local = core.compile_model(core.read_model(graph), "CPU", settings), threading.local()

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        if not hasattr(self._local, "request"):  # threads cannot share a request
            self._local.request = self.compiled.create_infer_request()
        return self._local.request.infer(inputs)[0]


def save_openvino(graph: bytes, metadata: dict[str, Any], folder: Path, *, fp16: bool) -> None:
    openvino = extra("openvino")
    folder.mkdir()
    openvino.save_model(openvino.Core().read_model(graph), folder / GRAPH, compress_to_fp16=fp16)
    (folder / METADATA).write_text(yaml.safe_dump(metadata), encoding="utf-8")
