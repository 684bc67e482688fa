"""Running and exporting a trained model. An ONNX or OpenVINO one runs without importing torch."""

EXPORT_FORMATS = ("onnx", "openvino", "torch")
OUTPUTS = ("images", "json", "labels")
CONFIDENCE = 0.25
