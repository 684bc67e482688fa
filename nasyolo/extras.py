"""The runtimes that are installed only on request."""

import importlib
import sys
from typing import Any

from nasyolo.errors import InputError


def extra(name: str) -> Any:
    # OpenVINO reports its own import to its makers, unless this module of theirs is missing.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"{name} cannot be loaded ({error}). Install nasyolo with its `{name}` extra.") from None


def compile_openvino(model: Any, threads: int) -> Any:
    # By default it computes in bf16 wherever the CPU can.
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    return extra("openvino").Core().compile_model(model, "CPU", settings)
