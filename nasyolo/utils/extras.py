"""The libraries that are installed only on request."""

import importlib
import sys
from typing import Any

from nasyolo.utils.errors import InputError


def extra(name: str) -> Any:
    # OpenVINO reports its own import to its makers, unless this module of theirs is missing.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"{name} cannot be loaded ({error}). Install nasyolo with its `{name}` extra.") from None
