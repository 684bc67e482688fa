"""ONNX Runtime on the CPU."""

from torch import Tensor

from nasyolo.cost.runtimes.base import Inference, Runtime
from nasyolo.models.detector import Detector
from nasyolo.models.onnx import INPUT, open_session, to_onnx
from nasyolo.space import Size


class OnnxRuntime(Runtime):
    name = "onnxruntime"
    device_types = ("cpu",)

    def load(self, deployed: Detector, image: Tensor) -> Inference:
        session = open_session(to_onnx(deployed, Size(*image.shape[2:])), self.threads)
        feed = {INPUT: image.numpy()}
        return lambda: session.run(None, feed)[0]
