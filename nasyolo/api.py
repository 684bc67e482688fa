"""nasyolo from Python."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nasyolo.blocks import BLOCKS
from nasyolo.blocks.kind import BlockKind
from nasyolo.latency import TimingOptions
from nasyolo.search import SearchOptions
from nasyolo.space.bundled import find_space
from nasyolo.study import Study, Trial
from nasyolo.study.locate import latest_study
from nasyolo.training import TrainingOptions
from nasyolo.utils.errors import InputError, RunError
from nasyolo.utils.observer import Observer
from nasyolo.utils.options import Flag, Number, Option, Whole, Word
from nasyolo.utils.script import leave_if_worker

if TYPE_CHECKING:
    from nasyolo.inference.model import Model

__all__ = [
    "Flag",
    "InputError",
    "Number",
    "Observer",
    "RunError",
    "Study",
    "TimingOptions",
    "TrainingOptions",
    "Trial",
    "Whole",
    "Word",
    "load_model",
    "open_study",
    "register_block",
    "search",
    "train",
]

Place = str | PathLike[str]


def search(
    space: Place,
    budget_ms: float,
    *,
    training: TrainingOptions | None = None,
    timing: TimingOptions | None = None,
    study: Place | None = None,
    observer: Observer | None = None,
    **options: Any,
) -> Study:
    """As `nasyolo search`. `options` are its other options, such as `trials` and `confirm`; `--time` is `seconds`."""
    from nasyolo.executors.local import machines_for
    from nasyolo.search.driver import Search
    from nasyolo.search.search_plan import SearchPlan

    leave_if_worker()
    observer = observer or Observer()
    given = SearchOptions.within(
        options.pop("seconds", None),
        space=find_space(Path(space)),
        budget_ms=budget_ms,
        training=training or TrainingOptions(),
        timing=timing or TimingOptions(),
        study=_path(study),
        **options,
    )
    with machines_for(given, observer) as machines:
        return Search.carry_out(SearchPlan(given, machines, observer), observer)


def open_study(folder: Place | None = None) -> Study:
    """By default the latest."""
    return Study.open(_path(folder) or latest_study())


def train(
    what: Place | int = "best",
    *,
    training: TrainingOptions | None = None,
    study: Place | None = None,
    out: Place | None = None,
    teacher: Place | None = None,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """As `nasyolo train`. Returns the metrics, with the model's place under `folder`."""
    from nasyolo.commands.train import FullTraining
    from nasyolo.commands.train_source import find_source

    leave_if_worker()
    observer, source = observer or Observer(), find_source(str(what), _path(study))
    taught_by = None if teacher is None else str(teacher)
    return FullTraining.prepare(source, training or TrainingOptions(), _path(out), observer, taught_by).run(observer)


def load_model(path: Place, device: str | None = None) -> Model:
    """A model folder, an ONNX file, an OpenVINO folder or a stock Ultralytics .pt."""
    from nasyolo.inference import model

    return model.load_model(Path(path), device)


def register_block(name: str, module: type, options: Mapping[str, Option] | None = None) -> None:
    """Lets spaces name a torch module of yours, which is built as `module(channels, published=..., **options)`.

    It must keep its input's shape and, unless `published`, start as the identity.
    """
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name == "none":
        raise InputError(f"'{name}' cannot name a block. Use lower-case letters, digits and underscores.")
    if "<locals>" in module.__qualname__:
        raise InputError(f"Workers cannot import {module.__qualname__}. Define it at the top level of a file.")
    if "replace" in (options or {}):
        raise InputError("`replace` cannot name an option: it is what puts a block in the place of a conv.")
    source = module.__module__.replace("__mp_main__", "__main__")  # as a worker knows the script
    kind = BlockKind(module.__name__, f"{source}:{module.__qualname__}", dict(options or {}))
    if BLOCKS.setdefault(name, kind) != kind:
        raise InputError(f"There is already a block called '{name}'.")


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place)
