"""What `--teacher` may name."""

import hashlib
from pathlib import Path

from nasyolo.models.folder import TrainedModel
from nasyolo.space import Architecture
from nasyolo.utils.errors import InputError

PARENT = "parent"


def teacher_identity(teacher: TrainedModel | Architecture | None) -> str | None:
    if not isinstance(teacher, TrainedModel):
        return PARENT if teacher else None
    values = (tensor.numpy().tobytes() for tensor in teacher.network.state_dict().values())
    return hashlib.sha256(b"".join(values)).hexdigest()


def find_teacher(word: str | None, student: Architecture) -> TrainedModel | Architecture | None:
    """An architecture is a teacher that has yet to be trained."""
    if word is None or word.lower() == "none":
        return None
    if word.lower() == PARENT:
        return student.stock()
    if (path := Path(word).expanduser()).is_dir():
        return TrainedModel.load(path)
    if not path.exists():
        raise InputError(f"--teacher {word}: no such file. It takes {PARENT}, a model folder or a .pt or .pth file.")
    return TrainedModel.from_checkpoint(path, student.imgsz)
