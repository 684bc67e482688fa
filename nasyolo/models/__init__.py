"""Builds networks, and reads and writes them. This file names the parts of a model folder, and imports no torch."""

# The version of a model folder, and of our part of a .pt for Ultralytics.
FORMAT = 4
# The files of a model folder.
WEIGHTS, ARCHITECTURE, ONNX, METRICS = "model.safetensors", "architecture.yaml", "model.onnx", "metrics.json"
CURVES, SAMPLES, SEEN_IMAGES, FLOAT_ONNX = "curves.png", "predictions.jpg", "images.json", "model-fp32.onnx"
HISTORY, COMPARISON = "history.csv", "comparison.html"
# The tensors of an ONNX file, named as in Ultralytics' exports.
INPUT, OUTPUT = "images", "output0"
# The key of the confidence threshold in an export's metadata.
THRESHOLD = "nasyolo_conf"
# How OpenCV, which reads grey images for Ultralytics, weighs red, green and blue.
LUMA = 0.299, 0.587, 0.114
