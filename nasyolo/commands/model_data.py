"""The data that a model was trained on, and which images of any data are fair to score it on."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nasyolo.data import Dataset, Sample, read_dataset
from nasyolo.data.demo import demo_dataset
from nasyolo.data.holdout import hold_out
from nasyolo.data.seen import LEAKED, TRAIN, VAL, SeenImages
from nasyolo.models import METRICS, SEEN_IMAGES, stored_metrics
from nasyolo.utils.errors import InputError
from nasyolo.utils.observer import Observer


@dataclass(frozen=True)
class ModelData:
    model: Path
    folder: Path  # the model's own, or the one that its file lies in
    metrics: dict[str, Any]

    @classmethod
    def of(cls, model: Path) -> ModelData:
        folder = model if (model / METRICS).exists() else model.parent
        return cls(model, folder, stored_metrics(folder))

    @property
    def demo(self) -> bool:
        return bool(self.metrics.get("demo"))

    @property
    def path(self) -> Path | None:
        if "data_path" not in self.metrics:
            return None
        return demo_dataset() if self.demo else Path(str(self.metrics["data_path"]))

    @property
    def exists(self) -> bool:
        return self.path is not None and self.path.exists()

    def is_at(self, path: Path) -> bool:
        return self.path is not None and path.resolve() in (self.path.resolve(), self.path.resolve().parent)

    def read(self, given: Path | None, split: str | None, observer: Observer) -> tuple[Dataset, str]:
        """With the split to score, by default the first of val, test and train that it has.

        No image that the model trained on is in it, unless the training split is asked for.
        """
        dataset = self.read_whole(given)
        if self.metrics and "val" not in dataset.splits and not (self.folder / SEEN_IMAGES).exists():
            dataset = self._drawn_again(dataset, is_needed=split in (None, "val"))
        if not (self.folder / SEEN_IMAGES).exists():
            return dataset, split or _usual_split(dataset)
        seen = SeenImages.load(self.folder / SEEN_IMAGES)
        if split != "test" and (parts := _as_trained(dataset, seen)):
            dataset = replace(dataset, splits=dataset.splits | parts)
        name = split or _usual_split(dataset)
        if split == "train" or name not in dataset.splits:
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

    def trained_on(self, samples: list[Sample], dataset: Dataset) -> int:
        if (self.folder / SEEN_IMAGES).exists():
            return sum(role == TRAIN for role in SeenImages.load(self.folder / SEEN_IMAGES).roles(samples).values())
        return len(set(samples) & set(dataset.splits.get("train", ()))) * (len(dataset.splits) > 1)

    def _drawn_again(self, dataset: Dataset, *, is_needed: bool) -> Dataset:
        """For a model with no record of its images. Its metrics tell whether the draw is the one that it had."""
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


def _as_trained(dataset: Dataset, seen: SeenImages) -> dict[str, list[Sample]] | None:
    """For the model's own data, where that has no validation split apart from the training images."""
    train, given = dataset.splits.get("train", []), dataset.splits.get("val", [])
    if given and {sample.image for sample in given} != {sample.image for sample in train}:
        return None
    roles = seen.roles(train)
    if TRAIN not in roles.values():
        return None
    held_out = [sample for sample, role in roles.items() if role == VAL]
    rest = [sample for sample, role in roles.items() if role != VAL]
    return {"train": rest, "val": held_out or rest}


def _usual_split(dataset: Dataset) -> str:
    return next(name for name in ("val", "test", "train") if name in dataset.splits)
