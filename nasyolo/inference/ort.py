"""The one place that imports ONNX Runtime."""

import os
from types import ModuleType

# It reports to its makers by default, and decides that when it is imported.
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


def quantization() -> ModuleType:
    from onnxruntime import quantization

    return quantization


def float16() -> ModuleType:
    from onnxruntime.transformers import float16

    return float16
