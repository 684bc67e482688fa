"""Converts an ONNX graph to fp16 or int8. Its input, its output and the decoding of boxes stay fp32."""

import logging
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

import nasyolo.inference.ort  # noqa: F401  (turns the telemetry off before the converters import ONNX Runtime)
from nasyolo.models import INPUT, OUTPUT


def in_precision(graph: bytes, precision: str, examples: Iterable[np.ndarray]) -> bytes:
    """Return the graph in that precision. The examples, each [1, 3, H, W], calibrate int8."""
    if precision == "fp32":
        return graph
    model = onnx.load_from_string(graph)
    logging.disable(logging.WARNING)  # both converters log advice that is not for our users
    try:
        with warnings.catch_warnings(action="ignore"):
            return _to_int8(model, examples) if precision == "int8" else _to_fp16(model)
    finally:
        logging.disable(logging.NOTSET)


def _to_fp16(model: onnx.ModelProto) -> bytes:
    from onnxruntime.quantization.onnx_model import ONNXModel
    from onnxruntime.transformers.float16 import convert_float_to_float16

    converted = ONNXModel(convert_float_to_float16(model, keep_io_types=True, node_block_list=_decoding_nodes(model)))
    converted.topological_sort()  # the converter appends its casts, but a node must come after its inputs
    return bytes(converted.model.SerializeToString())


def _to_int8(model: onnx.ModelProto, examples: Iterable[np.ndarray]) -> bytes:
    from onnxruntime.quantization import QuantType, quantize_static

    feeds = ({INPUT: example} for example in examples)
    with tempfile.TemporaryDirectory() as scratch:
        quantize_static(
            model,
            file := Path(scratch, "int8.onnx"),
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            per_channel=True,
            activation_type=QuantType.QUInt8,
            reduce_range=True,  # or sums overflow on CPUs without VNNI
            nodes_to_exclude=_decoding_nodes(model),
        )
        return file.read_bytes()


def _decoding_nodes(model: onnx.ModelProto) -> list[str]:
    """Return the names of the nodes after the head's last convs."""
    producers = {name: node for node in model.graph.node for name in node.output}
    found, waiting = dict[str, None](), [OUTPUT]
    while waiting:
        if (node := producers.get(waiting.pop())) is None or node.name in found:
            continue
        if node.op_type != "Conv":
            found[node.name] = None
            waiting += node.input if node.op_type != "Shape" else ()
    return list(found)
