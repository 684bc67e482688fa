"""Checks a node before it gets work. Ray sends this file by value, because the node may lack nasyolo."""

import hashlib
import importlib.metadata
import importlib.util
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

# These affect the result of a training, or whether a job can be unpickled.
LIBRARIES = ("torch", "ultralytics", "numpy")


def versions() -> dict[str, str]:
    """Installs from git can differ under one version number, so our own code is compared too."""
    if not importlib.util.find_spec("nasyolo"):
        return {"nasyolo": "not at all"}
    import nasyolo

    code = "".join(file.read_text("utf-8") for file in sorted(Path(nasyolo.__file__).parent.rglob("*.py")))
    version = f"{nasyolo.__version__} (code {hashlib.sha256(code.encode()).hexdigest()[:8]})"
    return {"nasyolo": version} | {
        name: ".".join(importlib.metadata.version(name).split(".")[:2]) for name in LIBRARIES
    }


def inspect(expected: dict[str, str], blocks: list[str], kind: str) -> dict[str, Any] | str:
    """Return the node's hardware, or the reason why it cannot be used."""
    for name, version in versions().items():
        if version != expected[name]:
            return f"has {name} {version}, and this machine has {expected[name]}. Install the same on both."
    for block in blocks:
        try:
            resolve_name(block)
        except ImportError, AttributeError:
            return f"cannot import your block {block}. Put it in a module that is installed on every node."
    import torch

    from nasyolo.utils import hardware

    if kind == "cuda" and not hardware.cuda_works():
        return f"has GPUs that its torch {torch.__version__} cannot use. See pytorch.org/get-started."
    device = torch.device(kind)
    return {
        "training_label": hardware.training_label(device),
        "precision": hardware.precision_name(hardware.training_dtype(device)),
        "free_bytes": hardware.free_memory(device),
        "host_bytes": hardware.free_memory(hardware.CPU),
    }
