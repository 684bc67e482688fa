"""ONNX Runtime on the CPU."""

from torch import Tensor

from nasyolo.families.detector import Detector
from nasyolo.inference.ort import open_session
from nasyolo.latency.runtimes.base import Inference, Runtime
from nasyolo.models import INPUT


class OnnxRuntime(Runtime):
    name = "onnxruntime"
    precisions = {"cpu": ("fp32", "int8")}

    def load(self, deployed: Detector, image: Tensor) -> Inference:
        session = open_session(self.graph(deployed, image), self.threads)
        feed = {INPUT: image.numpy()}
        return lambda: session.run(None, feed)[0]
