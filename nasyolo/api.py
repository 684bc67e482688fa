"""nasyolo from Python."""

import math
import re
import time
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nasyolo.blocks import BLOCKS
from nasyolo.blocks.kind import BlockKind
from nasyolo.commands.train_source import find_source
from nasyolo.latency import TimingOptions
from nasyolo.search import CLOSING_SECONDS, PROXY_IMAGES, SAMPLERS, SearchOptions
from nasyolo.space import read_space
from nasyolo.space.bundled import find_space
from nasyolo.study import Study, Trial
from nasyolo.study.locate import latest_study
from nasyolo.study.records import MARGIN
from nasyolo.study.storage import load_study
from nasyolo.training import TrainingOptions
from nasyolo.utils.errors import InputError, RunError, require_above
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
    "compare",
    "load_model",
    "open_study",
    "register_block",
    "search",
    "train",
]

PathArgument = str | PathLike[str]


def search(
    space: PathArgument | None = None,
    budget_ms: float | None = None,
    *,
    speedup: float | None = None,
    max_drop: float | None = None,
    max_size_mb: float | None = None,
    training: TrainingOptions | None = None,
    timing: TimingOptions | None = None,
    study: PathArgument | None = None,
    observer: Observer | None = None,
    trials: int | None = None,
    seconds: float | None = None,
    metric: str = "map",
    confirm: int | None = None,
    confirm_epochs: int | None = None,
    proxy_epochs: int | None = None,
    proxy_images: int | None = PROXY_IMAGES,
    sampler: str = SAMPLERS[0],
    workers: int | None = None,
    ray: str | None = None,
    dry_run: bool = False,
) -> Study:
    """Run `nasyolo search`. The keywords are its options, and `seconds` is `--time`."""
    leave_if_worker()
    require_above(0, **{"--budget-ms": budget_ms, "--max-drop": max_drop, "--max-size": max_size_mb})
    require_above(1, **{"--speedup": speedup})
    if bool(budget_ms) == bool(speedup) and (speedup or not max_drop):
        raise InputError("Give one goal: --budget-ms, --speedup, or --max-drop alone for the fastest model within it.")
    options = SearchOptions(
        space=Path() if space is None else find_space(Path(space)),
        budget_ms=budget_ms,
        speedup=None if budget_ms else speedup or 1,
        max_drop=max_drop or MARGIN,
        max_size_mb=max_size_mb,
        training=training or TrainingOptions(),
        timing=timing or TimingOptions(),
        study=_path(study),
        trials=trials,
        deadline=math.inf if seconds is None else time.monotonic() + seconds - CLOSING_SECONDS,
        metric=metric,
        confirm=confirm,
        confirm_epochs=confirm_epochs,
        proxy_epochs=proxy_epochs,
        proxy_images=proxy_images,
        sampler=sampler,
        workers=workers,
        ray=ray,
    )
    if space is None:
        from nasyolo.commands.search_without_space import search_without_space

        return search_without_space(options, observer or Observer(), dry_run=dry_run)
    read_space(options.space)  # refuse a typo before torch takes seconds to load
    from nasyolo.commands.search import search

    return search(options, observer or Observer(), dry_run=dry_run)


def open_study(folder: PathArgument | None = None) -> Study:
    """Open the study in that folder, or by default the latest."""
    return load_study(_path(folder) or latest_study())


def train(
    what: PathArgument | int = "best",
    *,
    training: TrainingOptions | None = None,
    study: PathArgument | None = None,
    out: PathArgument | None = None,
    teacher: PathArgument | None = None,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """Run `nasyolo train`. Return the metrics, with the model's `folder` and a `next_command` that runs it."""
    leave_if_worker()
    observer, source = observer or Observer(), find_source(str(what), _path(study))
    from nasyolo.commands.train import FullTraining

    teacher_name = None if teacher is None else str(teacher)
    job = FullTraining.prepare(source, training or TrainingOptions(), _path(out), observer, teacher_name)
    observer.plan(job.describe())
    return job.run(observer) | {"next_command": job.next_command}


def compare(
    a: PathArgument,
    b: PathArgument,
    *,
    data: PathArgument | None = None,
    split: str | None = None,
    max_drop: float | None = None,
    html: PathArgument | None = None,
    device: str | None = None,
    timing: TimingOptions | None = None,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """Run `nasyolo compare`, and return what its `--json` prints."""
    require_above(0, **{"--max-drop": max_drop})
    from nasyolo.commands.compare import compare

    return compare(
        (Path(a), Path(b)),
        observer or Observer(),
        timing=timing or TimingOptions(),
        data=_path(data),
        split=split,
        device=device,
        max_drop=max_drop or MARGIN,
        html=_path(html),
    )


def load_model(path: PathArgument, device: str | None = None) -> Model:
    """Load a model folder, an ONNX file, an OpenVINO folder or an Ultralytics .pt."""
    from nasyolo.inference import model

    return model.load_model(Path(path), device)


def register_block(name: str, module: type, options: Mapping[str, Option] | None = None) -> None:
    """Let spaces name a torch module of yours, which is built as `module(channels, published=..., **options)`.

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


def _path(path: PathArgument | None) -> Path | None:
    return None if path is None else Path(path)
