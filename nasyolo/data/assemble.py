"""Turns any reader's listing into a dataset, with image sizes, clean boxes and a validation split."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from nasyolo.data import leaks
from nasyolo.data.dataset import Dataset, Sample
from nasyolo.data.findings import Findings
from nasyolo.data.formats.listing import Entry, Listing
from nasyolo.data.formats.parsing import limit_boxes
from nasyolo.data.formats.splits import SPLIT_NAMES
from nasyolo.data.holdout import hold_out
from nasyolo.data.images import read_header
from nasyolo.data.mirroring import mirroring_in_words
from nasyolo.data.stated_sizes import OVERHANG, LabelledImage, reconcile_sizes

# If more than this share of the boxes lie mostly outside their images, the labels are for other image sizes.
MAX_OUTSIDE = 0.2
EMPTY = "Boxes with no area, dropped"
REPEATED = "Repeated boxes, dropped"
OUTSIDE = "Boxes mostly outside their image, clipped"


def assemble(source: Path, format_name: str, listing: Listing, *, to_train: bool, with_test: bool) -> Dataset:
    findings = listing.findings
    entries = {s: listing.splits[s] for s in SPLIT_NAMES if listing.splits.get(s) and (with_test or s != "test")}
    labelled: dict[str, list[LabelledImage]] = {split: [] for split in entries}
    for split in entries:
        for entry in entries[split]:
            with findings:
                labelled[split].append(_with_header(entry))
    reconcile_sizes([image for images in labelled.values() for image in images], findings)
    splits = {split: [_clean_sample(image, findings) for image in images] for split, images in labelled.items()}
    findings.errors += _dataset_errors(source, listing, [entry for split in entries for entry in entries[split]])
    held_out = to_train and "train" in splits and _prepare_validation(splits, findings)
    splits = {split: splits[split] for split in SPLIT_NAMES if split in splits}
    findings.remarks += filter(None, [mirroring_in_words(listing.classes)] * to_train)
    # Data may be missing because of an earlier error, which is then the one to report.
    if not findings.errors and (problem := _missing_data(entries, splits, to_train)):
        findings.errors.append(f"{source}: {problem}")
    return Dataset(
        source=source,
        format=format_name,
        classes=tuple(listing.classes),
        splits=splits,
        held_out=held_out,
        has_deep_images=any(image.header.is_deep for images in labelled.values() for image in images),
        findings=findings,
        folders=_data_folders(source, listing),
    )


def _dataset_errors(source: Path, listing: Listing, entries: list[Entry]) -> list[str]:
    """Return the errors that show only in the dataset as a whole."""
    errors = [f"two classes are both called '{n}'. Rename one." for n, c in Counter(listing.classes).items() if c > 1]
    boxes, outside = sum(len(entry.boxes) for entry in entries), listing.findings.flaws[OUTSIDE]
    if len(outside) > max(MAX_OUTSIDE * boxes, 5):
        errors.append(
            f"{len(outside)} of {boxes} boxes lie mostly outside their image, first in {outside[0]}. "
            "Were the images resized after labelling? Use the size they were labelled at."
        )
    if boxes and all(not e.normalised and max(box.corners) <= OVERHANG for e in entries for box in e.boxes):
        first = next(entry.place(box.number) for entry in entries for box in entry.boxes)
        errors.append(f"every box is given in shares of its image, as in {first}. This format takes pixels.")
    return [f"{source}: {error}" for error in errors]


def _missing_data(entries: dict[str, list[Entry]], splits: dict[str, list[Sample]], to_train: bool) -> str | None:
    """Return a sentence on the first split that has no images or no objects, if there is one."""
    if not (entries.get("train") if to_train else entries):
        return f"no {'training ' * to_train}images were found."
    for split in ("train", "val") if to_train else ():
        if all(sample.ignored.all() for sample in splits[split]):
            problem = f"no labelled objects were found in the {split} split."
            if split not in entries:
                return f"{problem} It is held out from too few different images."
            return f"{problem} Those of {entries[split][0].image.name} would be in {entries[split][0].labels_file}."
    return None


def _prepare_validation(splits: dict[str, list[Sample]], findings: Findings) -> bool:
    """Remove copies of training images from validation, or hold out a new split. Return whether it is new."""
    train, given = splits["train"], splits.get("val", [])
    copies = leaks.copies(train, given)
    if len(copies) == len(given) and ((drawn := hold_out(train))["val"] or not given):
        splits |= drawn
        why = "Every validation image is also in training" if given else "There is no validation split"
        findings.remarks.append(f"{why}, so {len(drawn['val'])} training images are held out as one.")
        if gap := len(train) - sum(map(len, drawn.values())):
            findings.remarks.append(f"They are the end of a video, and the {gap:,} frames before them are left out.")
        return True
    if not all(sample in copies or sample.ignored.all() for sample in given):
        splits["val"] = [sample for sample in given if sample not in copies]
        findings.flaws[leaks.LEFT_OUT] = leaks.places(copies)
    findings.flaws[leaks.LEAKS["val"]] = leaks.places(leaks.leaks(train, splits["val"]))
    return False


def _with_header(entry: Entry) -> LabelledImage:
    limit_boxes(len(entry.boxes), entry.image)
    header = read_header(entry.image)
    # A box may have been dragged from any of its corners.
    corners = np.sort(np.array([box.corners for box in entry.boxes], float).reshape(-1, 2, 2), 1)
    scale = (header.width, header.height) if entry.normalised else 1
    return LabelledImage(entry, header, (corners * scale).reshape(-1, 4))


def _clean_sample(image: LabelledImage, findings: Findings) -> Sample:
    """Clip the boxes to the image, and drop those that are empty or repeated."""
    entry, (height, width, *_), stated = image
    limits = np.array([width, height] * 2)
    corners = stated.clip(0, limits).astype(np.float32)
    stated_area, area = ((boxes[:, 2:] - boxes[:, :2]).clip(0, 1e9).prod(1) for boxes in (stated, corners))
    first = {(box.label, *stated[index].tolist()): index for index, box in reversed(list(enumerate(entry.boxes)))}
    is_first = np.zeros(len(corners), bool)
    is_first[list(first.values())] = True
    for flaw, found in ((EMPTY, area == 0), (REPEATED, ~is_first), (OUTSIDE, area < stated_area / 2)):
        findings.flaws[flaw] += [entry.place(entry.boxes[index].number) for index in found.nonzero()[0]]
    kept = is_first & (area > 0)
    labels = np.array([box.label for box in entry.boxes], np.int64)
    ignored = np.array([box.ignored for box in entry.boxes], bool)
    return Sample(entry.image, height, width, corners[kept], labels[kept], ignored[kept])


def _data_folders(source: Path, listing: Listing) -> frozenset[Path]:
    parents = {file.parent for entry in listing.entries for file in (entry.image, entry.labels_file)}
    folders = {folder.resolve() for folder in parents if folder.is_dir()}
    # A data.yaml may sit at the top of a project, far above the data, so only the folder that encloses the data counts.
    top = (source if source.is_dir() else source.parent).resolve()
    if folders and all(folder.is_relative_to(top) for folder in folders):
        return frozenset({Path(os.path.commonpath(folders))})
    return frozenset(folders)
