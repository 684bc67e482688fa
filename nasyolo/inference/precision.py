"""Converts an ONNX graph to fp16 or int8. Its input, its output and the decoding of boxes stay fp32."""

import logging
import warnings
from collections.abc import Iterable

import numpy as np
import onnx

import nasyolo.inference.ort  # noqa: F401  (turns the telemetry off before the converters import ONNX Runtime)
from nasyolo.inference.float_nodes import decoding_nodes, max_pooled_gates
from nasyolo.inference.int8.convert import to_int8


def in_precision(graph: bytes, precision: str, examples: Iterable[np.ndarray]) -> bytes:
    """Return the graph in that precision. The examples, each [1, 3, H, W], calibrate int8."""
    if precision == "fp32":
        return graph
    model = onnx.load_from_string(graph)
    logging.disable(logging.WARNING)  # both converters log advice that is not for our users
    try:
        with warnings.catch_warnings(action="ignore"):
            if precision == "fp16":
                return _to_fp16(model)
            return to_int8(model, examples, [*decoding_nodes(model.graph), *max_pooled_gates(model.graph)])
    finally:
        logging.disable(logging.NOTSET)


def _to_fp16(model: onnx.ModelProto) -> bytes:
    from onnxruntime.quantization.onnx_model import ONNXModel
    from onnxruntime.transformers.float16 import convert_float_to_float16

    converted = ONNXModel(
        convert_float_to_float16(model, keep_io_types=True, node_block_list=decoding_nodes(model.graph))
    )
    converted.topological_sort()  # the converter appends its casts, but a node must come after its inputs
    return bytes(converted.model.SerializeToString())
