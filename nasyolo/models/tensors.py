"""Reads and writes safetensors files."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor

from nasyolo.utils.files import atomic_write


def save_tensors(tensors: Mapping[str, Tensor], file: Path, metadata: dict[str, str] | None = None) -> None:
    # Python writes the bytes, so that a full disk raises OSError.
    with atomic_write(file) as temporary:
        temporary.write_bytes(save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata))


def load_tensors(file: Path) -> dict[str, Tensor]:
    """Read a safetensors file with no memory map, because Windows cannot replace or remove a mapped file."""
    return load_file(file, backend="pread")
