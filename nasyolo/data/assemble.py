"""Turns any reader's listing into a dataset, with image sizes, clean boxes and a validation split."""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nasyolo.data import leaks
from nasyolo.data.dataset import Dataset, Sample
from nasyolo.data.findings import Findings
from nasyolo.data.formats import Entry, Listing
from nasyolo.data.formats.parsing import limit_boxes
from nasyolo.data.formats.splits import SPLIT_NAMES
from nasyolo.data.holdout import hold_out
from nasyolo.data.images import QUARTER_TURNS, Header, read_header
from nasyolo.data.mirroring import mirroring_in_words
from nasyolo.utils.errors import InputError

# If more than this share of the boxes lie mostly outside their images, the labels are for other image sizes.
MAX_OUTSIDE = 0.2
OVERHANG = 1.05
# This many boxes would not all lie in one corner of a larger image by chance.
ENOUGH_BOXES = 10
OTHER_SIZE = "Images whose labels state another size, with the boxes taken as they stand"
TURNED = "Images labelled before their EXIF rotation, whose boxes are turned with them"
EMPTY = "Boxes with no area, dropped"
REPEATED = "Repeated boxes, dropped"
OUTSIDE = "Boxes mostly outside their image, clipped"


class LabelledImage(NamedTuple):
    entry: Entry
    header: Header
    corners: np.ndarray  # in pixels, as they were written

    @property
    def extent(self) -> np.ndarray:
        return np.array([self.header.width, self.header.height])

    @property
    def stated(self) -> np.ndarray:
        """Return the width and height that the labels state, or the image's if they state none."""
        try:
            size = np.array([float(str(side)) for side in self.entry.stated_size])
        except ValueError:
            return self.extent
        return size if size.all() and np.isfinite(size).all() else self.extent

    @property
    def is_swapped(self) -> bool:
        return np.allclose(self.stated[::-1], self.extent, atol=1)

    @property
    def is_turned(self) -> bool:
        """Return whether the labels state the size that the image has before its EXIF rotation."""
        return self.is_swapped and self.header.orientation in QUARTER_TURNS

    def fits(self, extent: np.ndarray) -> bool:
        return bool((self.corners <= OVERHANG * np.tile(extent, 2)).all())


def assemble(source: Path, format_name: str, listing: Listing, *, to_train: bool, with_test: bool) -> Dataset:
    findings = listing.findings
    entries = {s: listing.splits[s] for s in SPLIT_NAMES if listing.splits.get(s) and (with_test or s != "test")}
    labelled: dict[str, list[LabelledImage]] = {split: [] for split in entries}
    for split in entries:
        for entry in entries[split]:
            with findings:
                labelled[split].append(_with_header(entry))
    _reconcile_sizes([image for images in labelled.values() for image in images], findings)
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
    errors = [f"two classes are both called '{n}'. Rename one." for n, c in Counter(listing.classes).items() if c > 1]
    if "" in listing.classes:
        errors.append(f"class {listing.classes.index('')}, counting from 0, has no name. Give it one.")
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
    copies = leaks.copies(train, given, hashes={}, digests={})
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
    findings.flaws[leaks.LEAKS["val"]] = leaks.places(leaks.leaks(train, splits["val"], hashes={}, digests={}))
    return False


def _with_header(entry: Entry) -> LabelledImage:
    limit_boxes(len(entry.boxes), entry.image)
    header = read_header(entry.image)
    # A box may have been dragged from any of its corners.
    corners = np.sort(np.array([box.corners for box in entry.boxes], float).reshape(-1, 2, 2), 1)
    scale = (header.width, header.height) if entry.normalised else 1
    return LabelledImage(entry, header, (corners * scale).reshape(-1, 4))


def _reconcile_sizes(images: list[LabelledImage], findings: Findings) -> None:
    """Where labels state another image size, tell from the boxes which size they were drawn on, or raise."""
    differing = [image for image in images if np.abs(image.stated - image.extent).max() > 1]
    _reconcile_turned([image for image in differing if image.is_turned and len(image.corners)], findings)
    others = [image for image in differing if not image.is_turned]
    sizes_are_wrong = any(not image.fits(image.stated) for image in others)
    boxes = sum(len(image.corners) for image in others)
    for image in others:
        with findings:
            scales = image.stated / image.extent
            is_plausible = image.is_swapped or scales.max() < 1.02 * scales.min()
            is_doubtful = is_plausible and not sizes_are_wrong and (boxes < ENOUGH_BOXES or scales.max() < 1)
            if len(image.corners) and image.fits(image.stated) and (is_doubtful or not image.fits(image.extent)):
                raise InputError(
                    f"{image.entry.labels_file}: the boxes are for an image of {_as_text(image.stated)}, but "
                    f"{image.entry.image.name} is {_as_text(image.extent)}. Was it resized or turned after labelling? "
                    "Use the images that were labelled or, if only the stated size is wrong, correct it."
                )
            findings.flaws[OTHER_SIZE].append(str(image.entry.image))


def _reconcile_turned(images: list[LabelledImage], findings: Findings) -> None:
    """Rotate, in place, boxes drawn before the EXIF rotation. Assume that one tool labelled all the images."""
    as_stored, as_shown = all(i.fits(i.stated) for i in images), all(i.fits(i.extent) for i in images)
    for image in images:
        with findings:
            if as_stored == as_shown:
                raise InputError(
                    f"{image.entry.labels_file}: it states {_as_text(image.stated)}, but the EXIF rotation of "
                    f"{image.entry.image.name} makes it {_as_text(image.extent)}, and the boxes may be for either. If "
                    "they were drawn on the upright image, correct the stated size; if not, remove the EXIF rotation."
                )
            findings.flaws[TURNED if as_stored else OTHER_SIZE].append(str(image.entry.image))
            if as_stored:
                image.corners[:] = _upright_corners(image)


def _upright_corners(image: LabelledImage) -> np.ndarray:
    """Apply the EXIF quarter turn, which swaps the axes and then mirrors none, one or both of them."""
    mirrored = image.header.orientation in (6, 7), image.header.orientation in (7, 8)
    points = image.corners.reshape(-1, 2, 2)[..., ::-1]
    return np.sort(np.where(mirrored, image.extent - points, points), 1).reshape(-1, 4)


def _as_text(extent: np.ndarray) -> str:
    return f"{extent[0]:g}×{extent[1]:g}"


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
