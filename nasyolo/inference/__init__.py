"""What timing, training and deploying all need of a finished network: runtimes, NMS and metrics. No torch."""

# The files of a model folder.
WEIGHTS, ARCHITECTURE, ONNX, METRICS = "model.safetensors", "architecture.yaml", "model.onnx", "metrics.json"
CURVES, SAMPLES = "curves.png", "predictions.jpg"
# In an image: what COCO's metrics count, and what `predict` keeps.
SCORED_DETECTIONS, PREDICTED_DETECTIONS = 100, 300
