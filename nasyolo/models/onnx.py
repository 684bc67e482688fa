"""Writes a folded network as ONNX, and opens ONNX in ONNX Runtime."""

import io
import os
import warnings
from collections.abc import Sequence

import onnx
import torch

from nasyolo.models.detector import Detector
from nasyolo.space import Size

# ONNX Runtime reports to its makers by default, and decides that when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.disable_telemetry_events()

INPUT, OUTPUT = "images", "output0"


def to_onnx(deployed: Detector, size: Size) -> bytes:
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but ten times faster than its successor, and a search exports often.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            deployed,
            (torch.zeros(1, 3, *size),),
            graph,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=[OUTPUT],
            opset_version=17,
            dynamo=False,
        )
    return graph.getvalue()


def with_metadata(graph: bytes, size: Size, classes: Sequence[str]) -> bytes:
    """Class names and input size, under the keys that Ultralytics' exports use."""
    model = onnx.load_from_string(graph)
    properties = {"task": "detect", "stride": 32, "batch": 1, "imgsz": list(size), "names": dict(enumerate(classes))}
    onnx.helper.set_model_props(model, {key: str(value) for key, value in properties.items()})
    return bytes(model.SerializeToString())


def open_session(graph: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Idle threads would otherwise spin, and slow down whatever runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
