"""Writes a folded network as ONNX."""

import io
import warnings
from typing import Any

import onnx
import torch

from nasyolo.families.detector import Detector
from nasyolo.models import INPUT, OUTPUT
from nasyolo.space import Size


def to_onnx(deployed: Detector, size: Size, dynamic_batch: bool = False) -> bytes:
    graph = io.BytesIO()
    # The tracing exporter is deprecated, but ten times faster than its successor, and a search exports often.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            deployed,
            (torch.zeros(1, 3, *size),),
            graph,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=[OUTPUT],
            opset_version=17,
            dynamic_axes={INPUT: {0: "batch"}, OUTPUT: {0: "batch"}} if dynamic_batch else None,
            dynamo=False,
        )
    return graph.getvalue()


def with_metadata(graph: bytes, metadata: dict[str, Any]) -> bytes:
    model = onnx.load_from_string(graph)
    # If the batch axis has a name, Ultralytics assumes that the image size is dynamic too.
    for value in (*model.graph.input, *model.graph.output):
        if (batch := value.type.tensor_type.shape.dim[0]).dim_param:
            batch.Clear()
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    return bytes(model.SerializeToString())
