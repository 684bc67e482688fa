"""Exact rewrites of an ONNX graph, into forms that have fast int8 kernels."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

# In a rewritten HardSwish: what is added to its input, and how the name of the node that adds it ends.
HARDSWISH_KNEE, HARDSWISH_SHIFT = 3 / math.sqrt(6), "/Shift"


def rewrite(graph: GraphProto) -> None:
    _own_weights(graph)
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    producers = {node.output[0]: node for node in graph.node}
    readers = Counter(name for node in graph.node for name in node.input)
    nodes: list[NodeProto] = []
    for node in graph.node:
        source = producers.get(node.input[0]) if node.input else None
        if node.op_type == "HardSwish" and source and source.op_type == "Conv" and readers[node.input[0]] == 1:
            nodes += _hardswish(graph, node, [tensors[name] for name in source.input[1:]])
        else:
            nodes.append(node)
    _replace_nodes(graph, nodes)


def set_values(tensor: TensorProto, values: np.ndarray) -> None:
    tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float32), tensor.name))


def _own_weights(graph: GraphProto) -> None:
    """The exporter stores equal tensors once, and links to them. Give each conv its own, since they will change."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    links = [node for node in graph.node if node.op_type == "Identity" and node.input[0] in tensors]
    graph.initializer.extend(
        numpy_helper.from_array(numpy_helper.to_array(tensors[node.input[0]]), node.output[0]) for node in links
    )
    _replace_nodes(graph, [node for node in graph.node if node not in links])


def _replace_nodes(graph: GraphProto, nodes: list[NodeProto]) -> None:
    del graph.node[:]
    graph.node.extend(nodes)


def _constant(graph: GraphProto, name: str, values: np.ndarray) -> str:
    graph.initializer.append(numpy_helper.from_array(values, name))
    return name


def _hardswish(graph: GraphProto, node: NodeProto, conv_tensors: list[TensorProto]) -> Iterator[NodeProto]:
    """HardSwish has no int8 kernel. With u = x / √6, it is u · clip(u + 3 / √6, 0, √6), and the clip costs nothing."""
    root, name, [u] = math.sqrt(6), node.name, node.input
    for tensor in conv_tensors:
        set_values(tensor, numpy_helper.to_array(tensor) / root)
    shift, low, high = (
        _constant(graph, f"{name}/{part}", np.array(value, np.float32))
        for part, value in {"knee": HARDSWISH_KNEE, "low": 0, "high": root}.items()
    )
    yield helper.make_node("Add", [u, shift], [f"{name}/shifted"], name + HARDSWISH_SHIFT)
    yield helper.make_node("Clip", [f"{name}/shifted", low, high], [f"{name}/gate"], f"{name}/Clip")
    yield helper.make_node("Mul", [u, f"{name}/gate"], node.output, f"{name}/Mul")
