"""Builds networks, and reads and writes them. This file names the parts of a model folder, and imports no torch."""

# The files of a model folder.
WEIGHTS, ARCHITECTURE, ONNX, METRICS = "model.safetensors", "architecture.yaml", "model.onnx", "metrics.json"
CURVES, SAMPLES, SEEN_IMAGES, FLOAT_ONNX = "curves.png", "predictions.jpg", "images.json", "model-fp32.onnx"
# The tensors of an ONNX file, named as in Ultralytics' exports.
INPUT, OUTPUT = "images", "output0"
