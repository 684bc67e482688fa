"""Running and exporting a trained model. An ONNX or OpenVINO one runs without importing torch."""

# The files of a model folder.
WEIGHTS, ARCHITECTURE, ONNX, METRICS = "model.safetensors", "architecture.yaml", "model.onnx", "metrics.json"
CURVES, SAMPLES = "curves.png", "predictions.jpg"
EXPORT_FORMATS = ("onnx", "openvino", "torch")
OUTPUTS = ("images", "json", "labels")
CONFIDENCE = 0.25
# In an image: what COCO's metrics count, and what `predict` keeps.
SCORED_DETECTIONS, PREDICTED_DETECTIONS = 100, 300
