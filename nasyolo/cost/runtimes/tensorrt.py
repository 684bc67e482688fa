"""TensorRT 10 or newer on a CUDA GPU."""

import torch
from torch import Tensor

from nasyolo.cost.runtimes.base import Inference, Runtime
from nasyolo.errors import RunError
from nasyolo.extras import extra
from nasyolo.inference.ort import INPUT, OUTPUT
from nasyolo.models.detector import Detector


class TensorRt(Runtime):
    name = "tensorrt"
    precisions = {"cuda": ("fp16", "fp32")}

    def load(self, deployed: Detector, image: Tensor) -> Inference:
        trt = extra(self.name)
        with torch.cuda.device(self.device):
            logger = trt.Logger(trt.Logger.ERROR)
            builder = trt.Builder(logger)
            # Each layer then runs in the type that the ONNX graph gives it.
            network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
            parser = trt.OnnxParser(network, logger)
            if not parser.parse(self.graph(deployed, image)):
                raise RunError(f"TensorRT cannot read this network: {parser.get_error(0)}")
            if (plan := builder.build_serialized_network(network, builder.create_builder_config())) is None:
                raise RunError("TensorRT could not build an engine for this network.")
            engine = (runtime := trt.Runtime(logger)).deserialize_cuda_engine(plan)
            context, stream = engine.create_execution_context(), torch.cuda.Stream()
            tensors = {INPUT: image.cuda(), OUTPUT: torch.empty(tuple(engine.get_tensor_shape(OUTPUT)), device="cuda")}
            torch.cuda.synchronize()
        for name, tensor in tensors.items():
            context.set_tensor_address(name, tensor.data_ptr())

        def infer(kept_alive: object = (logger, runtime, engine)) -> Tensor:
            with torch.cuda.device(self.device):
                context.execute_async_v3(stream.cuda_stream)
            stream.synchronize()
            return tensors[OUTPUT]

        return infer
