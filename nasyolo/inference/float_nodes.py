"""Finds the nodes that stay in fp32. They depend on the graph alone, so a trained file runs as it was timed."""

from onnx import GraphProto

from nasyolo.models import INPUT, OUTPUT


def decoding_nodes(graph: GraphProto) -> list[str]:
    """Return the names of the nodes after the head's last convs."""
    producers = {name: node for node in graph.node for name in node.output}
    found, waiting = dict[str, None](), [OUTPUT]
    while waiting:
        if (node := producers.get(waiting.pop())) is None or node.name in found:
            continue
        if node.op_type != "Conv":
            found[node.name] = None
            waiting += node.input if node.op_type != "Shape" else ()
    return list(found)


def max_pooled_gates(graph: GraphProto) -> list[str]:
    """Return the nodes of gates that pool a feature by its maximum, as Triplet does, up to where they apply.

    Such a gate mixes operators with and without int8 kernels, and would spend its time converting between the two.
    """
    pooled = {node.input[0] for node in graph.node if node.op_type == "ReduceMax"}
    features, gates, found = {INPUT}, set[str](), []
    for node in graph.node:
        starts = node.op_type.startswith("Reduce") and node.input[0] in pooled
        reads_gate, reads_feature = (not names.isdisjoint(node.input) for names in (gates, features))
        found += [node.name] * (starts or reads_gate)
        if starts or (reads_gate and not reads_feature):
            gates.update(node.output)
        elif reads_feature:
            features.update(node.output)
    return found
