"""Finds the nodes that stay in fp32. They depend on the graph alone, so a trained file runs as it was timed."""

from onnx import GraphProto

from nasyolo.models import OUTPUT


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
