"""OpenVINO on the CPU."""

from functools import partial

from torch import Tensor

from nasyolo.families.detector import Detector
from nasyolo.inference.openvino import compile_openvino
from nasyolo.latency.runtimes.base import Inference, Runtime
from nasyolo.latency.timing import Clock, cpu_clock
from nasyolo.utils.extras import extra


class OpenVino(Runtime):
    name = "openvino"
    precisions = {"cpu": ("fp32", "int8")}

    @property
    def clock(self) -> Clock:
        return cpu_clock(self.threads, in_caller=False)

    def load(self, deployed: Detector, image: Tensor) -> Inference:
        model = extra(self.name).Core().read_model(self.graph(deployed, image))
        infer = partial(compile_openvino(model, self.threads).create_infer_request().infer, image.numpy())
        return lambda: infer()[0]
