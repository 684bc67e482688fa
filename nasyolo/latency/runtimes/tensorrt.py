"""TensorRT on a CUDA GPU."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from nasyolo.latency.runtimes.base import GraphRuntime
from nasyolo.latency.timing import Call
from nasyolo.models import INPUT, OUTPUT
from nasyolo.utils.errors import RunError
from nasyolo.utils.extras import extra


@cache
def _logger() -> Any:
    """Return the process's one logger, since TensorRT keeps using the first that it is given."""
    trt = extra("tensorrt")
    return trt.Logger(trt.Logger.ERROR)


class TensorRt(GraphRuntime):
    name = "tensorrt"
    precisions = {"cuda": ("fp16", "fp32")}
    # Candidates share most layers. This cache tunes each layer once, so it runs the same kernel in all of them.
    _timing_cache = b""

    def load_graph(self, graph: bytes, image: Tensor) -> Call:
        trt, logger = extra(self.name), _logger()
        with torch.cuda.device(self.device):
            builder = trt.Builder(logger)
            # Each layer then runs in the type that the ONNX graph gives it.
            network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
            parser = trt.OnnxParser(network, logger)
            if not parser.parse(graph):
                raise RunError(f"TensorRT cannot read this network: {parser.get_error(0)}")
            config = builder.create_builder_config()
            config.set_timing_cache(timings := config.create_timing_cache(self._timing_cache), ignore_mismatch=False)
            if (plan := builder.build_serialized_network(network, config)) is None:
                raise RunError("TensorRT could not build an engine for this network.")
            self._timing_cache = bytes(timings.serialize())
            engine = (runtime := trt.Runtime(logger)).deserialize_cuda_engine(plan)
            context, stream = engine.create_execution_context(), torch.cuda.Stream()
            tensors = {INPUT: image.cuda(), OUTPUT: torch.empty(tuple(engine.get_tensor_shape(OUTPUT)), device="cuda")}
            torch.cuda.synchronize()
        for name, tensor in tensors.items():
            if not context.set_tensor_address(name, tensor.data_ptr()):
                raise RunError(f"TensorRT's engine has no tensor called {name}.")

        def infer(kept_alive: object = (runtime, engine)) -> Tensor:
            with torch.cuda.device(self.device):
                if not context.execute_async_v3(stream.cuda_stream):
                    raise RunError("TensorRT could not run this network's engine.")
            stream.synchronize()
            return tensors[OUTPUT]

        return infer
