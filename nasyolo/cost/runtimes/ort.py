"""ONNX Runtime on the CPU."""

from torch import Tensor

from nasyolo.cost.runtimes.base import Inference, Runtime
from nasyolo.inference.ort import INPUT, open_session
from nasyolo.models.detector import Detector


class OnnxRuntime(Runtime):
    name = "onnxruntime"
    precisions = {"cpu": ("fp32", "int8")}

    def load(self, deployed: Detector, image: Tensor) -> Inference:
        session = open_session(self.graph(deployed, image), self.threads)
        feed = {INPUT: image.numpy()}
        return lambda: session.run(None, feed)[0]
