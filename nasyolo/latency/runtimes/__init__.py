"""Lists the runtimes that can time a network. A runtime, and torch, is imported only when it is used."""

# Each value names a `Runtime`. The first one that supports a device is the default there.
RUNTIMES = {
    "onnxruntime": "nasyolo.latency.runtimes.cpu:OnnxRuntime",
    "torch": "nasyolo.latency.runtimes.eager:TorchRuntime",
    "openvino": "nasyolo.latency.runtimes.cpu:OpenVino",
    "tensorrt": "nasyolo.latency.runtimes.tensorrt:TensorRt",
}
