"""Does the work behind each command, in one module per command. Nothing here prints."""

EXPORT_FORMATS = ("onnx", "openvino", "torch", "ultralytics")
OUTPUTS = ("images", "json", "labels")
