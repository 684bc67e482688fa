"""OpenVINO on the CPU."""

from typing import Any

from nasyolo.utils.extras import extra


def compile_openvino(model: Any, threads: int) -> Any:
    # By default it computes in bf16 wherever the CPU can.
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    return extra("openvino").Core().compile_model(model, "CPU", settings)
