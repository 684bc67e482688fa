"""The runtimes that run an ONNX graph on the CPU."""

from functools import partial

from torch import Tensor

from nasyolo.families.detector import Detector
from nasyolo.inference.openvino import OpenVinoForward
from nasyolo.inference.ort import OnnxForward
from nasyolo.latency.runtimes.base import Runtime
from nasyolo.latency.timing import Call, Clock, cpu_clock


class OnnxRuntime(Runtime):
    name = "onnxruntime"
    precisions = {"cpu": ("fp32", "int8")}

    def load(self, deployed: Detector, image: Tensor) -> Call:
        return partial(OnnxForward(self.graph(deployed, image), self.threads), image.numpy())


class OpenVino(Runtime):
    name = "openvino"
    precisions = {"cpu": ("fp32", "int8")}

    @property
    def clock(self) -> Clock:
        return cpu_clock(self.threads, in_caller=False)

    def load(self, deployed: Detector, image: Tensor) -> Call:
        return partial(OpenVinoForward(self.graph(deployed, image), self.threads), image.numpy())
