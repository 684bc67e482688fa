"""An ONNX graph in fp16 or int8. Its input and output stay fp32, and so does the decoding of boxes."""

import logging
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

from nasyolo.inference import ort
from nasyolo.models import INPUT, OUTPUT


def in_precision(graph: bytes, precision: str, examples: Iterable[np.ndarray]) -> bytes:
    """The ranges of int8 are taken from the examples, each [1, 3, H, W]."""
    if precision == "fp32":
        return graph
    model = onnx.load_from_string(graph)
    logging.disable(logging.WARNING)  # both converters log advice that is not for our users
    try:
        with warnings.catch_warnings(action="ignore"):
            return _int8(model, examples) if precision == "int8" else _fp16(model)
    finally:
        logging.disable(logging.NOTSET)


def _fp16(model: onnx.ModelProto) -> bytes:
    halved = ort.float16().convert_float_to_float16(model, keep_io_types=True, node_block_list=_decoding(model))
    # The converter appends its casts, and a valid graph has each node after its inputs.
    ordered = ort.quantization().onnx_model.ONNXModel(halved)
    ordered.topological_sort()
    return bytes(ordered.model.SerializeToString())


def _int8(model: onnx.ModelProto, examples: Iterable[np.ndarray]) -> bytes:
    quantization, feeds = ort.quantization(), ({INPUT: each} for each in examples)
    with tempfile.TemporaryDirectory() as scratch:
        quantization.quantize_static(
            model,
            file := Path(scratch, "int8.onnx"),
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            reduce_range=True,  # or sums overflow on CPUs without VNNI
            nodes_to_exclude=_decoding(model),
        )
        return file.read_bytes()


def _decoding(model: onnx.ModelProto) -> list[str]:
    """The nodes after the head's last convs. YOLO11 also decodes with one, which follows a softmax."""
    makers = {name: node for node in model.graph.node for name in node.output}
    found, waiting = dict[str, None](), [OUTPUT]
    while waiting:
        if (node := makers.get(waiting.pop())) is None or node.name in found:
            continue
        if node.op_type != "Conv" or makers[node.input[0]].op_type == "Softmax":
            found[node.name] = None
            waiting += node.input if node.op_type != "Shape" else ()
    return list(found)
