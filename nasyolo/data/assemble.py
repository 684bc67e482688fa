"""Turns a reader's listing into a dataset: sizes, clean boxes, and a validation split. The same for every format."""

import os
import random
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from nasyolo.data.dataset import Dataset, Sample
from nasyolo.data.images import upright_size
from nasyolo.data.listing import SPLIT_NAMES, Entry, Listing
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
    if not (listing.splits.get("train") if to_train else any(listing.splits.values())):
        raise InputError(f"{source}: no {'training ' * to_train}images were found.")
    if repeated := [name for name, count in Counter(listing.classes).items() if count > 1]:
        raise InputError(f"{source}: two classes are both called '{repeated[0]}'. Rename one.")
    flaws: dict[str, list[str]] = defaultdict(list)
    splits = {
        split: [_sample(entry, flaws) for entry in listing.splits[split]]
        for split in SPLIT_NAMES
        if listing.splits.get(split) and (with_test or split != "test")
    }
    boxes = sum(len(entry.boxes) for split in splits for entry in listing.splits[split])
    if len(flaws[OUTSIDE]) > max(MOST_OUTSIDE * boxes, 5):
        raise InputError(
            f"{source}: {len(flaws[OUTSIDE])} of {boxes} boxes lie mostly outside their image, first in "
            f"{flaws[OUTSIDE][0]}. Were the images resized after labelling? Use the size they were labelled at."
        )
    problems = listing.problems + [f"{flaw}: {len(at)}, first in {at[0]}." for flaw, at in flaws.items() if at]
    if held_out := to_train and "val" not in splits:
        splits = {**_hold_out(splits.pop("train")), **splits}
        problems.append(f"There is no validation split, so {len(splits['val'])} training images are held out as one.")
    elif shared := {s.image for s in splits.get("train", ())} & {s.image for s in splits.get("val", ())}:
        problems.append(f"Images in both training and validation, which flatters every score: {len(shared)}.")
    for split in ("train", "val") if to_train else ():
        if all(sample.ignored.all() for sample in splits[split]):
            raise InputError(f"{source}: no labelled objects were found in the {split} split.")
    return Dataset(
        source=source,
        format=format_name,
        classes=tuple(listing.classes),
        splits=splits,
        held_out=held_out,
        problems=tuple(problems),
        folders=_folders(source, listing),
    )


def _sample(entry: Entry, flaws: dict[str, list[str]]) -> Sample:
    height, width = upright_size(entry.image)
    limits = np.array([width, height] * 2)
    stated = np.array([box.corners for box in entry.boxes]).reshape(-1, 4) * (limits if entry.normalised else 1)
    if _is_for_another_size(entry, stated, limits):
        flaws[OTHER_SIZE].append(entry.image.name)
    corners = stated.clip(0, limits)
    stated_area, area = ((each[:, 2:] - each[:, :2]).clip(0).prod(1) for each in (stated, corners))
    first = {(box.label, *box.corners): index for index, box in reversed(list(enumerate(entry.boxes)))}
    is_first = np.isin(np.arange(len(corners)), list(first.values()))
    for flaw, found in ((EMPTY, area == 0), (REPEATED, ~is_first), (OUTSIDE, area < stated_area / 2)):
        flaws[flaw] += [entry.image.name] * int(found.sum())
    kept = is_first & (area > 0)
    labels = np.array([box.label for box in entry.boxes], np.int64)
    ignored = np.array([box.ignored for box in entry.boxes], bool)
    return Sample(entry.image, height, width, corners[kept].astype(np.float32), labels[kept], ignored[kept])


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
    return {"train": [s for s in samples if s not in held_out], "val": [s for s in samples if s in held_out]}


def _folders(source: Path, listing: Listing) -> frozenset[Path]:
    entries = [entry for entries in listing.splits.values() for entry in entries]
    folders = {folder.resolve() for folder in {file.parent for e in entries for file in (e.image, e.labels_file)}}
    # A data.yaml may sit at the top of a project, far above the data: only what encloses the data counts.
    top = (source if source.is_dir() else source.parent).resolve()
    if all(folder.is_relative_to(top) for folder in folders):
        return frozenset({Path(os.path.commonpath(folders))})
    return frozenset(folders)
