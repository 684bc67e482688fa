"""Reads Ultralytics' NDJSON: a line for the dataset, and one for each image. It never fetches an image's URL."""

from pathlib import Path
from typing import Any

from nasyolo.data.findings import Findings
from nasyolo.data.formats import Entry, Listing
from nasyolo.data.formats.parsing import class_name, limit_boxes, malformed_as_error, parse_json, read_rows
from nasyolo.data.formats.splits import split_named
from nasyolo.data.formats.yolo_labels import Row, add_boxes
from nasyolo.data.paths import PathFinder, files_in
from nasyolo.utils.errors import InputError

SUFFIXES = {".ndjson", ".jsonl"}
# The keys under `annotations`, each with YOLO rows, and the task that those are read as.
TASKS = {"boxes": "pose", "pose": "pose", "segments": "segment", "obb": "obb"}


def read(path: Path, *, with_test: bool) -> Listing | None:
    files = files_in(path, {".ndjson"}, 1) if path.is_dir() else [path] * (path.suffix.lower() in SUFFIXES)
    if len(files) > 1:
        raise InputError(f"{path} holds {' and '.join(file.name for file in files)}. Give the one to use.")
    if not files:
        return None
    records = {number: parse_json(text, files[0], number) for number, text in read_rows(files[0])}
    names = _names_by_id(files[0], list(records.values()))
    listing, find = Listing(list(names.values())), PathFinder()
    labels = {class_id: label for label, class_id in enumerate(names)}
    for number, record in records.items():
        with listing.findings, malformed_as_error(place := f"{files[0]}, line {number}", "NDJSON"):
            if "file" not in record and record.get("type") != "image":
                continue
            if not (split := split_named(record.get("split") or "train")):
                raise InputError(f"{place}: the split '{record['split']}' is not train, val or test.")
            if with_test or split != "test":
                entry = Entry(_image(files[0], record, split, place, find), files[0], normalised=True)
                _add_boxes(entry, number, record.get("annotations") or {}, labels, listing.findings)
                listing.splits.setdefault(split, []).append(entry)
    return listing


def _names_by_id(file: Path, records: list[Any]) -> dict[int, str]:
    if not (records and isinstance(records[0], dict) and (names := records[0].get("class_names"))):
        raise InputError(f"{file}: its first line must describe the dataset, with `class_names`.")
    if records[0].get("task") in ("classify", "semantic", "depth"):
        raise InputError(f"{file}: its task is {records[0]['task']}, so it has no boxes.")
    with malformed_as_error(file, "NDJSON"):
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return dict(sorted((int(class_id), class_name(name)) for class_id, name in pairs))


def _image(file: Path, record: dict[str, Any], split: str, place: str, find: PathFinder) -> Path:
    written, home = record.get("split") or split, file.parent
    layouts = ("images/{}", "{}/images", "{}")
    folders = [home / layout.format(name) for name in dict.fromkeys((written, split)) for layout in layouts]
    if image := find.under([*folders, home / "images", home], record["file"]):
        return image
    why = ", and nasyolo does not download its URL" * bool(record.get("url"))
    raise InputError(f"{place}: the image '{record['file']}' was not found{why}. Put it in {folders[0]}.")


def _add_boxes(
    entry: Entry, number: int, annotations: dict[str, Any], labels: dict[int, int], findings: Findings
) -> None:
    # An image may have its objects in several forms. They are the same objects, so the first form serves.
    if not (key := next((key for key in TASKS if annotations.get(key)), None)):
        if other := next((key for key, rows in annotations.items() if rows), None):
            raise InputError(f"{entry.place(number)}: `{other}` is not one of {', '.join(TASKS)}.")
        return
    limit_boxes(len(annotations[key]), entry.image)
    add_boxes(
        [Row.parse(entry, number, " ".join(map(str, row)), labels) for row in annotations[key]], TASKS[key], findings
    )
