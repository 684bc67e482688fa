"""Turns a reader's listing into a dataset: sizes, clean boxes, and a validation split. The same for every format."""

import os
import random
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from nasyolo.data import duplicates
from nasyolo.data.dataset import Dataset, Sample
from nasyolo.data.findings import Findings
from nasyolo.data.images import upright_size
from nasyolo.data.listing import SPLIT_NAMES, Entry, Listing, limit_boxes
from nasyolo.errors import InputError

VALIDATION_SHARE = 0.2
# More boxes than this lying mostly outside their images means that the labels are for other sizes.
MOST_OUTSIDE = 0.2
OVERHANG = 1.05

OTHER_SIZE = "Images whose labels state another size, with the boxes taken as they stand"
EMPTY, REPEATED, OUTSIDE = (
    "Boxes with no area, dropped",
    "Repeated boxes, dropped",
    "Boxes mostly outside their image, clipped",
)


def assemble(source: Path, format_name: str, listing: Listing, *, to_train: bool, with_test: bool) -> Dataset:
    findings = listing.findings
    entries = {s: listing.splits[s] for s in SPLIT_NAMES if listing.splits.get(s) and (with_test or s != "test")}
    splits: dict[str, list[Sample]] = {split: [] for split in entries}
    for split, own in entries.items():
        for entry in own:
            with findings:
                splits[split].append(_sample(entry, findings))
    findings.errors += _misfits(source, listing, [entry for own in entries.values() for entry in own])
    if held_out := to_train and "train" in splits and "val" not in splits:
        splits = {**_hold_out(splits.pop("train")), **splits}
        findings.remarks.append(
            f"There is no validation split, so {len(splits['val'])} training images are held out as one."
        )
    for split, kind in duplicates.LEAKS.items():
        findings.flaws[kind] = duplicates.places(duplicates.copies(splits.get("train", ()), splits.get(split, ())))
    if not findings.errors:  # any of them may be why
        findings.errors += _lacks(source, entries, splits, to_train=to_train)[:1]
    return Dataset(
        source=source,
        format=format_name,
        classes=tuple(listing.classes),
        splits=splits,
        held_out=held_out,
        findings=findings,
        folders=_folders(source, listing),
    )


def _misfits(source: Path, listing: Listing, entries: list[Entry]) -> list[str]:
    """What only the dataset as a whole shows."""
    errors = [f"two classes are both called '{n}'. Rename one." for n, c in Counter(listing.classes).items() if c > 1]
    boxes, outside = sum(len(entry.boxes) for entry in entries), listing.findings.flaws[OUTSIDE]
    if len(outside) > max(MOST_OUTSIDE * boxes, 5):
        errors.append(
            f"{len(outside)} of {boxes} boxes lie mostly outside their image, first in {outside[0]}. "
            "Were the images resized after labelling? Use the size they were labelled at."
        )
    if boxes and all(not e.normalised and max(box.corners) <= OVERHANG for e in entries for box in e.boxes):
        first = next(entry.place(box.number) for entry in entries for box in entry.boxes)
        errors.append(f"every box is given in shares of its image, as in {first}. This format takes pixels.")
    return [f"{source}: {error}" for error in errors]


def _lacks(
    source: Path, entries: dict[str, list[Entry]], splits: dict[str, list[Sample]], *, to_train: bool
) -> list[str]:
    if not (entries.get("train") if to_train else entries):
        return [f"{source}: no {'training ' * to_train}images were found."]
    return [
        f"{source}: no labelled objects were found in the {split} split. "
        + (
            f"Those of {entries[split][0].image.name} would be in {entries[split][0].labels_file}."
            if split in entries
            else "It is held out from too few different images."
        )
        for split in ("train", "val")
        if to_train and all(sample.ignored.all() for sample in splits[split])
    ]


def _sample(entry: Entry, findings: Findings) -> Sample:
    limit_boxes(len(entry.boxes), entry.image)
    height, width = upright_size(entry.image)
    limits = np.array([width, height] * 2)
    stated = np.array([box.corners for box in entry.boxes]).reshape(-1, 4) * (limits if entry.normalised else 1)
    if _is_for_another_size(entry, stated, limits):
        findings.flaws[OTHER_SIZE].append(str(entry.image))
    corners = stated.clip(0, limits).astype(np.float32)
    stated_area, area = ((each[:, 2:] - each[:, :2]).clip(0, 1e9).prod(1) for each in (stated, corners))
    first = {(box.label, *box.corners): index for index, box in reversed(list(enumerate(entry.boxes)))}
    is_first = np.zeros(len(corners), bool)
    is_first[list(first.values())] = True
    for flaw, found in ((EMPTY, area == 0), (REPEATED, ~is_first), (OUTSIDE, area < stated_area / 2)):
        findings.flaws[flaw] += [entry.place(entry.boxes[index].number) for index in found.nonzero()[0]]
    kept = is_first & (area > 0)
    labels = np.array([box.label for box in entry.boxes], np.int64)
    ignored = np.array([box.ignored for box in entry.boxes], bool)
    return Sample(entry.image, height, width, corners[kept], labels[kept], ignored[kept])


def _is_for_another_size(entry: Entry, corners: np.ndarray, limits: np.ndarray) -> bool:
    """Tools do write wrong sizes, so the image's own counts, unless the boxes show that they follow the stated one."""
    try:
        size = np.array([float(str(side)) for side in entry.stated_size] * 2)
    except ValueError:
        return False
    if not size.all() or np.allclose(size, limits, atol=1):
        return False
    if (corners > OVERHANG * limits).any() and (corners <= OVERHANG * size).all():
        raise InputError(
            f"{entry.labels_file}: the boxes are for an image of {size[0]:g}×{size[1]:g}, but {entry.image.name} is "
            f"{limits[0]}×{limits[1]}. Was it resized or turned after labelling? Use the images that were labelled."
        )
    return True


def _hold_out(samples: list[Sample]) -> dict[str, list[Sample]]:
    """A fixed split, drawn among the images of each rarest class so that rare classes land on both sides."""
    images_with = Counter(label for sample in samples for label in set(sample.labels.tolist()))
    groups: dict[int, list[Sample]] = defaultdict(list)
    for sample in samples:
        groups[min(sample.labels.tolist(), key=lambda label: (images_with[label], label), default=-1)].append(sample)
    shuffler, held_out = random.Random(0), set()
    for group in groups.values():
        if len(group) > 1:
            held_out.update(shuffler.sample(group, max(1, round(VALIDATION_SHARE * len(group)))))
    # A copy of a training image would flatter every score.
    held_out -= duplicates.copies([s for s in samples if s not in held_out], list(held_out)).keys()
    return {"train": [s for s in samples if s not in held_out], "val": [s for s in samples if s in held_out]}


def _folders(source: Path, listing: Listing) -> frozenset[Path]:
    entries = [entry for entries in listing.splits.values() for entry in entries]
    parents = {file.parent for entry in entries for file in (entry.image, entry.labels_file)}
    folders = {folder.resolve() for folder in parents if folder.is_dir()}
    # A data.yaml may sit at the top of a project, far above the data: only what encloses the data counts.
    top = (source if source.is_dir() else source.parent).resolve()
    if folders and all(folder.is_relative_to(top) for folder in folders):
        return frozenset({Path(os.path.commonpath(folders))})
    return frozenset(folders)
