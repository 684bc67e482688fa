"""Turns images into boxes, and boxes into scores. An ONNX or OpenVINO model runs without importing torch."""

# The default score threshold of `predict`.
CONFIDENCE = 0.25
# The number of detections that COCO's metrics count in an image.
COCO_DETECTIONS = 100
