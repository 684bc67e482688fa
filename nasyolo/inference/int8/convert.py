"""Quantises a graph with ONNX Runtime's quantiser, given our own ranges and corrected biases."""

from collections.abc import Iterable, Mapping

import numpy as np
import onnx
from onnx import GraphProto, numpy_helper

from nasyolo.inference.int8 import SILU_FLOOR, WEIGHT_LIMIT
from nasyolo.inference.int8.calibration import observe
from nasyolo.inference.int8.rewrites import HARDSWISH_KNEE, HARDSWISH_SHIFT, rewrite, set_values
from nasyolo.utils.grouping import grouped


def to_int8(model: onnx.ModelProto, examples: Iterable[np.ndarray], in_float: list[str]) -> bytes:
    """Return the quantised graph. The nodes named in `in_float` stay as they are."""
    from onnxruntime.quantization import CalibrationMethod, QDQQuantizer, QuantType, TensorsData
    from onnxruntime.quantization.registry import QDQRegistry, QLinearOpsRegistry

    rewrite(model.graph)
    model = onnx.shape_inference.infer_shapes(model)
    observed = observe(model, examples)
    _correct_biases(model.graph, observed.means, in_float)
    floors = _floors(model.graph)
    ranges = {
        name: (np.float32(max(low, floors.get(name, low))), np.float32(high))
        for name, (low, high) in observed.ranges.items()
    }
    quantiser = QDQQuantizer(
        model,
        per_channel=True,
        reduce_range=True,  # to WEIGHT_LIMIT
        weight_qType=QuantType.QInt8,
        activation_qType=QuantType.QUInt8,
        tensors_range=TensorsData(CalibrationMethod.MinMax, ranges),
        nodes_to_quantize=[],
        nodes_to_exclude=in_float,
        op_types_to_quantize=[*QLinearOpsRegistry, *QDQRegistry],
        extra_options={},
    )
    quantiser.quantize_model()
    quantiser.model.topological_sort()
    del quantiser.model.model.graph.value_info[:]
    return bytes(quantiser.model.model.SerializeToString())


def _correct_biases(graph: GraphProto, means: Mapping[str, np.ndarray], in_float: list[str]) -> None:
    """Rounding a conv's weights shifts its mean output. Take that shift out of its bias (Nagel et al., 2019)."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in (node for node in graph.node if node.name not in in_float):
        if node.op_type == "Conv" and len(node.input) == 3 and set(node.input[1:]) <= tensors.keys():
            weight, bias = (numpy_helper.to_array(tensors[name]) for name in node.input[1:])
            taps = weight.reshape(*weight.shape[:2], -1)
            step = np.abs(taps).max((1, 2), keepdims=True) / WEIGHT_LIMIT + 1e-30
            errors = (np.round(taps / step) * step - taps).sum(2)
            by_group = means[node.input[0]].reshape(-1, 1, errors.shape[1])
            shift = (errors.reshape(len(by_group), -1, errors.shape[1]) * by_group).sum(2)
            set_values(tensors[node.input[2]], bias - shift.ravel())


def _floors(graph: GraphProto) -> dict[str, float]:
    """Return the input below which an activation is flat, by tensor. No step of the 256 should be spent there."""
    readers, floors = grouped((name, node) for node in graph.node for name in node.input), dict[str, float]()
    for name, nodes in readers.items():
        match nodes:
            case [gate, product] if product.op_type == "Mul" and gate.op_type == "Sigmoid":
                floors |= {name: SILU_FLOOR} if gate.output[0] in product.input else {}
            case [shift, _] if shift.name.endswith(HARDSWISH_SHIFT):
                floors[name] = -HARDSWISH_KNEE
    return floors
