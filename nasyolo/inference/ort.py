"""Runs ONNX graphs on the CPU. Import this before any other part of ONNX Runtime, as it turns the telemetry off."""

import os

import numpy as np
from numpy.typing import ArrayLike

# ONNX Runtime reads this once, when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.disable_telemetry_events()


def open_session(graph: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Idle threads would otherwise spin, and slow down whatever runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxForward:
    def __init__(self, graph: bytes, threads: int) -> None:
        self.session = open_session(graph, threads)
        [self._input_name] = [tensor.name for tensor in self.session.get_inputs()]

    def __call__(self, inputs: ArrayLike) -> np.ndarray:
        [output] = self.session.run(None, {self._input_name: np.asarray(inputs)})
        return output
