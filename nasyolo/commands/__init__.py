"""The work behind each command, one module for each. They print nothing."""

EXPORT_FORMATS = ("onnx", "openvino", "torch")
OUTPUTS = ("images", "json", "labels")
