"""The ways to run a network for timing. They, and torch, load only when one is used."""

# Each names a `Runtime`. The first one that supports a device is the usual one there.
RUNTIMES = {
    "onnxruntime": "nasyolo.latency.runtimes.ort:OnnxRuntime",
    "torch": "nasyolo.latency.runtimes.eager:TorchRuntime",
    "openvino": "nasyolo.latency.runtimes.openvino:OpenVino",
    "tensorrt": "nasyolo.latency.runtimes.tensorrt:TensorRt",
}
