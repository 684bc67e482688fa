"""The three datasets of `front.py`, as it uses them."""

import json
import random
from pathlib import Path

COMMON_CLASSES = ("Person", "Car", "Bicycle")


def prepared(name: str, datasets: Path, work: Path) -> Path:
    source = (datasets / name).resolve()
    if name != "hit-uav":
        return source
    if not (work / name).exists():
        _split_hit_uav(source, work / name)
    return work / name


def _split_hit_uav(source: Path, target: Path) -> None:
    """Its two other classes have seven validation boxes between them, and it has no test split."""
    train, val = (
        json.loads((source / f"annotations/instances_{split}.json").read_text()) for split in ("train", "val")
    )
    shuffled = random.Random(0).sample(val["images"], len(val["images"]))
    half = len(shuffled) // 2
    (target / "annotations").mkdir(parents=True)
    for split, folder, whole, images in (
        ("train", "train", train, train["images"]),
        ("val", "val", val, shuffled[:half]),
        ("test", "val", val, shuffled[half:]),
    ):
        categories = [category for category in whole["categories"] if category["name"] in COMMON_CLASSES]
        kept, shown = {category["id"] for category in categories}, {image["id"] for image in images}
        boxes = [box for box in whole["annotations"] if box["category_id"] in kept and box["image_id"] in shown]
        content = {"images": images, "annotations": boxes, "categories": categories}
        (target / f"annotations/instances_{split}.json").write_text(json.dumps(content))
        (target / split).mkdir()
        for image in images:
            (target / split / image["file_name"]).symlink_to(source / folder / image["file_name"])
