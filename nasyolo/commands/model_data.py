"""Finds the data that a model was trained on, and keeps its training images out of any score."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from nasyolo.data import Dataset, Sample, read_dataset
from nasyolo.data.demo import demo_dataset
from nasyolo.data.holdout import hold_out
from nasyolo.data.seen import LEAKED, TRAIN, VAL, SeenImages
from nasyolo.models import METRICS, SEEN_IMAGES
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import read_json_object
from nasyolo.utils.observer import Observer


class ModelData:
    def __init__(self, model: Path) -> None:
        """`model` is a model folder, or a file in one."""
        self.model, self.folder = model, model if (model / METRICS).exists() else model.parent
        self.metrics = read_json_object(self.folder / METRICS)
        self.demo, self.path = bool(self.metrics.get("demo")), None
        if "data_path" in self.metrics:
            self.path = demo_dataset() if self.demo else Path(str(self.metrics["data_path"]))
        self.exists = self.path is not None and self.path.exists()

    @cached_property
    def seen(self) -> SeenImages | None:
        return SeenImages.load(file) if (file := self.folder / SEEN_IMAGES).exists() else None

    def is_at(self, path: Path) -> bool:
        return self.path is not None and path.resolve() in (self.path.resolve(), self.path.resolve().parent)

    def read(self, given: Path | None, split: str | None, observer: Observer) -> tuple[Dataset, str]:
        return self.unseen(self.read_whole(given), split, observer)

    def unseen(self, dataset: Dataset, split: str | None, observer: Observer) -> tuple[Dataset, str]:
        """Return the dataset and the split to score, which by default is the first of val, test and train.

        The images that the model trained on are left out of that split, unless the caller asks for `train`.
        """
        seen = self.seen
        if seen is None and self.metrics and "val" not in dataset.splits:
            dataset = self._hold_out_again(dataset, is_needed=split in (None, "val"))
        if seen and split != "test" and (parts := _split_as_trained(dataset, seen)):
            dataset = replace(dataset, splits=dataset.splits | parts)
        name = split or next(name for name in ("val", "test", "train") if name in dataset.splits)
        if seen is None or split == "train" or name not in dataset.splits:
            return dataset, name
        roles = seen.roles(dataset.splits[name])
        fair = [sample for sample, role in roles.items() if role not in (TRAIN, LEAKED)]
        if not fair:
            raise InputError(f"{self.model} trained on all the images to score in {dataset.source}. Give other --data.")
        if left_out := len(roles) - len(fair):
            observer.notice(f"{left_out:,} images are left out: the model has seen them, or their photo or video.")
        return replace(dataset, splits=dataset.splits | {name: fair}), name

    def read_whole(self, given: Path | None) -> Dataset:
        if (path := given or (self.path if self.exists else None)) is None:
            raise InputError(f"The data that {self.model} was trained on cannot be found. Pass --data.")
        return read_dataset(path, to_train=False)

    def count_trained_on(self, samples: list[Sample], dataset: Dataset) -> int:
        if seen := self.seen:
            return sum(role == TRAIN for role in seen.roles(samples).values())
        train = {sample.image for sample in dataset.splits.get("train", ())} if len(dataset.splits) > 1 else ()
        return sum(sample.image in train for sample in samples)

    def _hold_out_again(self, dataset: Dataset, *, is_needed: bool) -> Dataset:
        """Draw the validation split again for a model with no images.json, and check it against its metrics."""
        drawn = replace(dataset, splits=dataset.splits | hold_out(dataset.splits.get("train", [])))
        val = drawn.splits["val"]
        if val and len(val) == self.metrics.get("images") and self.metrics.get("boxes") in (None, drawn.val_boxes):
            return drawn
        if is_needed and self.is_at(dataset.source):
            raise InputError(
                f"{self.model} has no record of its images, and its validation split cannot be drawn again from "
                f"{dataset.source}. Give --data with images that it never saw, or train it again."
            )
        return dataset


def _split_as_trained(dataset: Dataset, seen: SeenImages) -> dict[str, list[Sample]] | None:
    """Return the splits that training drew, if this is the model's data and it has no separate validation split."""
    train, given = dataset.splits.get("train", []), dataset.splits.get("val", [])
    if given and {sample.image for sample in given} != {sample.image for sample in train}:
        return None
    roles = seen.roles(train)
    if TRAIN not in roles.values():
        return None
    held_out = [sample for sample, role in roles.items() if role == VAL]
    rest = [sample for sample, role in roles.items() if role != VAL]
    return {"train": rest, "val": held_out or rest}
