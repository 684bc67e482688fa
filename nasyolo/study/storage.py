"""Reads and writes a study folder. No other module touches these files.

`study.json` holds the settings and the baseline latencies. `trials.jsonl` holds the results: each line is one change,
and later lines replace what earlier ones said. One process at a time writes, and any number may read.
"""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from nasyolo.latency import Cost, Target, TypicalImage
from nasyolo.space import Architecture, Space, architecture_from_dict, read_space
from nasyolo.study import migrate
from nasyolo.study.records import Finals, Run, Settings, Trial, UserModel
from nasyolo.study.study import Study
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import HIDDEN, atomic_write, locked, read_text, remove_temporary_files, write_text

FORMAT = 11
MANIFEST, JOURNAL, SPACE, CHECKPOINTS = "study.json", "trials.jsonl", "space.yaml", ".checkpoints"
# Exists until the manifest does. It tells our first files from a user's files with the same names.
CREATING = f"{HIDDEN}creating"
BUSY = "Another search or ablation is running on {}. Wait for it, or give --study another folder."


def load_study(folder: Path, *, with_trials: bool = True) -> Study:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a study: it has no {MANIFEST}.")
    try:
        manifest = json.loads(read_text(folder / MANIFEST))
        if (version := manifest["format"]) > FORMAT:
            raise InputError(f"{folder} has study format {version}, but this nasyolo reads {FORMAT}. Upgrade it.")
        read_changes = _read_journal
        if migrate.is_needed(version):
            manifest, read_changes = migrate.upgrade_manifest(manifest), migrate.read_changes
        return _decode(folder, manifest, read_changes(folder) if with_trials else None)
    except (ValueError, LookupError, TypeError, FileNotFoundError, sqlite3.DatabaseError) as error:
        raise InputError(f"{folder}: this study's files are damaged ({error!r}).") from None


class Storage:
    """The only writer of a study folder. Get one from `open_storage`."""

    def __init__(self, study: Study) -> None:
        self.study, self._file = study, study.folder / JOURNAL
        self._size = self._file.stat().st_size

    def save(self, study: Study) -> None:
        """Append what differs from the last saved study. After a crash, all of it is there or none."""
        pairs = zip_longest(study.trials, self.study.trials)
        line = _encode_change(replace(study, trials=[trial for trial, saved in pairs if trial is not saved]))
        try:
            with self._file.open("r+b") as file:
                file.truncate(file.seek(self._size))  # a failed write may have left part of a line
                file.write(line.encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._file)) from None
        self.study, self._size = study, self._size + len(line)


@contextmanager
def open_storage(planned: Study, space_file: Path) -> Iterator[Storage]:
    """Lock the study's folder, and create the study or resume the one that is there."""
    folder = planned.folder
    with locked(folder, BUSY.format(folder)):
        require_usable(folder, read_space(space_file), planned.settings)
        remove_temporary_files(folder)
        if (folder / MANIFEST).exists():  # another run may have added trials since the plan was made
            planned = replace(load_study(folder), settings=planned.settings)
        else:
            (folder / CREATING).touch()
            write_text(folder / SPACE, read_text(space_file))
        _write_whole(planned, folder)
        (folder / CREATING).unlink(missing_ok=True)
        yield Storage(planned)


def save_as(study: Study, folder: Path) -> Study:
    """Write the study into a new folder, with the space and the checkpoints of the folder that it came from."""
    with atomic_write(folder, new=True) as temporary:
        _write_whole(study, temporary)
        shutil.copyfile(study.folder / SPACE, temporary / SPACE)
        if (study.folder / CHECKPOINTS).exists():
            shutil.copytree(study.folder / CHECKPOINTS, temporary / CHECKPOINTS)
    return replace(study, folder=folder)


def require_usable(folder: Path, space: Space, settings: Settings) -> None:
    """Raise unless the folder is vacant, or holds a study that these settings may resume."""
    if (folder / MANIFEST).exists():
        stored = load_study(folder, with_trials=False).settings
        if differences := stored.differences(settings) or ["space"] * (read_space(folder / SPACE) != space):
            raise InputError(
                f"{folder} holds a study that differs in: {', '.join(differences)}. "
                "Repeat its command to resume it, or give --study another folder."
            )
    elif not is_vacant(folder):
        raise InputError(f"{folder} is in use for something else. Give --study a new or empty folder.")


def is_vacant(folder: Path) -> bool:
    """Also true of what a search left when it was killed before it wrote its manifest."""
    names = {file.name for file in (*folder.glob("[!.]*"), *folder.glob(CHECKPOINTS))}
    return not folder.is_file() and names <= ({JOURNAL, SPACE, CHECKPOINTS} if (folder / CREATING).exists() else set())


def _write_whole(study: Study, folder: Path) -> None:
    write_text(folder / JOURNAL, _encode_change(study))
    # The manifest comes last, because it is what makes the folder a study of this format.
    manifest = {"format": FORMAT, "settings": study.settings, "baseline_costs": study.baseline_costs}
    write_text(folder / MANIFEST, json.dumps(manifest, indent=2, default=_encode))


def _read_journal(folder: Path) -> list[dict[str, Any]]:
    *lines, _unfinished_line = (folder / JOURNAL).read_bytes().split(b"\n")
    return [json.loads(line) for line in lines]


def _encode_change(study: Study) -> str:
    change = {name: getattr(study, name) for name in ("trials", "finals", "user_models", "unfinished")}
    return json.dumps(change, default=_encode) + "\n"


def _encode(value: object) -> dict[str, Any]:
    return value.to_dict() if isinstance(value, Architecture) else vars(value)


def _decode(folder: Path, manifest: dict[str, Any], changes: list[dict[str, Any]] | None) -> Study:
    stored = manifest["settings"]
    typical = stored["typical"] and TypicalImage(*stored["typical"])
    settings = Settings(**stored | {"target": Target(**stored["target"]), "typical": typical})
    decode_model = partial(_decode_model, settings.activations or {})
    models = (decode_model({"architecture": model, "cost": cost}) for model, cost in manifest["baseline_costs"])
    costs = [(model["architecture"], model["cost"]) for model in models]
    if changes is None:
        return Study(folder, settings, costs)
    records, last = {record["number"]: record for change in changes for record in change["trials"]}, changes[-1]
    trials = [_decode_trial(decode_model(records[number])) for number in range(len(records))]
    user_models = [UserModel(**decode_model(record)) for record in last["user_models"]]
    return Study(folder, settings, costs, trials, Finals(**last["finals"]), user_models, last["unfinished"])


def _decode_trial(record: dict[str, Any]) -> Trial:
    screening, runs = record["screening"] and Run(**record["screening"]), tuple(Run(**run) for run in record["runs"])
    return replace(Trial(**record), screening=screening, runs=runs)


def _decode_model(activations: dict[str, str], record: dict[str, Any]) -> dict[str, Any]:
    architecture = architecture_from_dict(record["architecture"]).starting_from(activations)
    return record | {"architecture": architecture, "cost": Cost(**record["cost"])}
