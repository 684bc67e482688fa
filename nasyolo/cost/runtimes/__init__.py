"""The ways to run a network for timing. They, and torch, load only when one is used."""

# Each names a `Runtime`. The first one that supports a device is the usual one there.
RUNTIMES = {
    "onnxruntime": "nasyolo.cost.runtimes.ort:OnnxRuntime",
    "torch": "nasyolo.cost.runtimes.eager:TorchRuntime",
    "openvino": "nasyolo.cost.runtimes.openvino:OpenVino",
    "tensorrt": "nasyolo.cost.runtimes.tensorrt:TensorRt",
}
