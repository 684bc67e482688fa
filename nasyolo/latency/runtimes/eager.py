"""PyTorch, as `predict` runs a model folder."""

from torch import Tensor

from nasyolo.families.detector import Detector
from nasyolo.inference.torch_forward import fastest_forward
from nasyolo.latency.runtimes.base import Inference, Runtime
from nasyolo.space import Size
from nasyolo.utils.hardware import on_threads, synchronise


class TorchRuntime(Runtime):
    name = "torch"
    precisions = {"cuda": ("fp16", "fp32"), "mps": ("fp16", "fp32"), "cpu": ("fp32",)}

    @property
    def frees_singly(self) -> bool:
        """Freeing one CUDA graph may free a workspace that an older one still uses."""
        return self.device.type != "cuda"

    def load(self, deployed: Detector, image: Tensor) -> Inference:
        forward = fastest_forward(deployed, self.device, self.precision, Size(*image.shape[2:]))
        image = image.to(self.device)

        def infer() -> Tensor:
            output = forward(image)
            synchronise(self.device)
            return output

        def infer_on_cpu() -> Tensor:
            with on_threads(self.threads):
                return forward(image)

        return infer_on_cpu if self.device.type == "cpu" else infer
