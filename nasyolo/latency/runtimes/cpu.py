"""The runtimes that run an ONNX graph on the CPU."""

from functools import partial
from pathlib import Path

from torch import Tensor

from nasyolo.inference.openvino import OpenVinoForward
from nasyolo.inference.ort import OnnxForward
from nasyolo.latency.runtimes.base import GraphRuntime
from nasyolo.latency.timing import Call, Clock, cpu_clock


class OnnxRuntime(GraphRuntime):
    name = "onnxruntime"
    precisions = {"cpu": ("fp32", "int8")}

    def load_graph(self, graph: bytes, image: Tensor) -> Call:
        return partial(OnnxForward(graph, self.threads), image.numpy())


class OpenVino(GraphRuntime):
    name = "openvino"
    precisions = {"cpu": ("fp32", "int8")}

    @property
    def clock(self) -> Clock:
        return cpu_clock(self.threads, in_caller=False)

    def load_graph(self, graph: bytes | Path, image: Tensor) -> Call:
        return partial(OpenVinoForward(graph, self.threads), image.numpy())
