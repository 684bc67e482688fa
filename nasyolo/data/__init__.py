"""Finds and reads a dataset, and never writes to it."""

from pathlib import Path
from pkgutil import resolve_name

from nasyolo.data.archives import ENDINGS, is_archive, unpacked
from nasyolo.data.assemble import assemble
from nasyolo.data.dataset import Dataset, Sample
from nasyolo.data.formats import FORMATS
from nasyolo.data.paths import files_in
from nasyolo.utils.errors import InputError

__all__ = ["FORMATS", "Dataset", "Sample", "inspect_dataset", "read_dataset"]


def read_dataset(path: Path, *, to_train: bool = True, with_test: bool = True) -> Dataset:
    """Read a dataset, and raise its first error. Without `to_train`, any split will do and nothing is held out."""
    dataset = inspect_dataset(path, to_train=to_train, with_test=with_test)
    if errors := dataset.findings.errors:
        raise InputError(errors[0] + f" `nasyolo check --data` lists all {len(errors):,} errors." * (len(errors) > 1))
    return dataset


def inspect_dataset(path: Path, *, to_train: bool = True, with_test: bool = True) -> Dataset:
    """Read as much of a dataset as possible, and leave its errors in its `findings`."""
    path = path.expanduser().absolute()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    content = unpacked(path) if is_archive(path) else path
    for name, reader in FORMATS.items():
        if (listing := resolve_name(reader)(content, with_test=with_test)) is not None:
            return assemble(path, name, listing, to_train=to_train, with_test=with_test)
    if path.is_dir() and (archives := files_in(path, ENDINGS, 1)):
        if len(archives) > 1:
            raise InputError(f"{path} holds {archives[0].name} and {archives[1].name}. Give one, or unpack them.")
        return inspect_dataset(archives[0], to_train=to_train, with_test=with_test)
    fix = "Give its folder, or its data.yaml or annotation file."
    raise InputError(f"{path}: no dataset found. {fix} The formats are {', '.join(FORMATS)}.")
