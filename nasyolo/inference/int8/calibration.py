"""Runs a float graph on example images, and records what values each of its tensors takes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import onnx

from nasyolo.inference.ort import open_session
from nasyolo.models import INPUT


@dataclass(frozen=True)
class Observed:
    ranges: dict[str, tuple[float, float]]
    means: dict[str, np.ndarray]  # of each channel, for the tensors that convs read


def observe(model: onnx.ModelProto, examples: Iterable[np.ndarray]) -> Observed:
    """The model must have its shapes inferred."""
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    graph, convolved = exposed.graph, {node.input[0] for node in model.graph.node if node.op_type == "Conv"}
    graph.output.extend(v for v in graph.value_info if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT)
    session, names = open_session(exposed.SerializeToString(), 1), [INPUT, *(value.name for value in graph.output)]
    extremes, means = defaultdict[str, list[float]](list), defaultdict[str, list[np.ndarray]](list)
    for example in examples:
        for name, values in zip(names, [example, *session.run(None, {INPUT: example})], strict=True):
            extremes[name] += values.min(initial=0), values.max(initial=0)
            if name in convolved:
                means[name].append(values.mean((0, *range(2, values.ndim))))
    return Observed(
        {name: (min(values), max(values)) for name, values in extremes.items()},
        {name: np.mean(values, 0) for name, values in means.items()},
    )
