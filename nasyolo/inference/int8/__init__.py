"""Converts an ONNX graph to int8. `convert.to_int8` is the entry. The numbers here are shared with fine-tuning."""

# Weights get seven bits. With eight, sums of products saturate on x86 CPUs without VNNI.
WEIGHT_LIMIT = 64
# SiLU is within 0.003 of zero below this input.
SILU_FLOOR = -8.0
