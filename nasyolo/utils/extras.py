"""Imports the optional libraries."""

import importlib
import sys
from typing import Any

from nasyolo.utils.errors import InputError


def extra(name: str) -> Any:
    # OpenVINO sends telemetry on import unless this module is missing.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"{name} cannot be loaded ({error}). Install nasyolo with its `{name}` extra.") from None
