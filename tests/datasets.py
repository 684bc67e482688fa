"""Writes one small dataset in each format, without using the readers' code."""

import io
import json
import random
from functools import cache
from pathlib import Path

from helpers import write
from PIL import Image

CLASSES = ["cat", "dog"]
WIDTH, HEIGHT = 80, 40
SET = Path("set")
TRAIN_JSON = "set/annotations/instances_train2017.json"
# Split, image, and rows of label, left, top, right, bottom.
TRUTH = {
    "train": {"a": [(0, 10, 5, 30, 25), (1, 40, 10, 80, 40)], "b": [(1, 0, 0, 20, 10)], "empty": []},
    "val": {"c": [(0, 20, 10, 60, 30)]},
}


# By format: its writer, and how messages name the places of an image's first and third box.
WRITERS, FIRST_BOX = {}, {}


def writer(name, unit, first_number, step=1):
    """Register a format's writer. Messages place image c's first box at that unit and number, such as "line" 1."""

    def register(function):
        WRITERS[name], FIRST_BOX[name] = function, (unit, first_number, first_number + 2 * step)
        return function

    return register


@cache
def encoded_noise(seed, suffix):
    noise, content = random.Random(seed).randbytes(3 * WIDTH * HEIGHT), io.BytesIO()
    Image.frombytes("RGB", (WIDTH, HEIGHT), noise).save(content, Image.registered_extensions()[suffix.lower()])
    return content.getvalue()


def image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded_noise(path.stem, path.suffix))


@writer("yolo", "line", 1)
def yolo(root, truth=TRUTH):
    for split, images in truth.items():
        for name, rows in images.items():
            image(root / "images" / split / f"{name}.jpg")
            lines = (
                f"{k} {(x0 + x1) / 2 / WIDTH} {(y0 + y1) / 2 / HEIGHT} {(x1 - x0) / WIDTH} {(y1 - y0) / HEIGHT}\n"
                for k, x0, y0, x1, y1 in rows
            )
            write(root / "labels" / split / f"{name}.txt", "".join(lines))
    write(root / "data.yaml", "".join(f"{split}: images/{split}\n" for split in truth) + f"names: {CLASSES}\n")


@writer("coco", "annotation", 0)
def coco(root, truth=TRUTH):
    for split, images in truth.items():
        content = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "cat"}, {"id": 5, "name": "dog"}]}
        for number, (name, rows) in enumerate(images.items()):
            image(root / f"{split}2017" / f"{name}.jpg")
            content["images"].append({"id": number, "file_name": f"{name}.jpg"})
            content["annotations"] += [
                {"image_id": number, "category_id": 1 + 4 * k, "bbox": [x0, y0, x1 - x0, y1 - y0]}
                for k, x0, y0, x1, y1 in rows
            ]
        write(root / "annotations" / f"instances_{split}2017.json", json.dumps(content))


@writer("voc", "object", 1)
def voc(root, truth=TRUTH):
    for split, images in truth.items():
        write(root / "ImageSets" / "Main" / f"{split}.txt", "\n".join(images))
        for name, rows in images.items():
            image(root / "JPEGImages" / f"{name}.jpg")
            objects = "".join(
                f"<object><name>{CLASSES[k]}</name><bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin>"
                f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
                for k, x0, y0, x1, y1 in rows
            )
            write(root / "Annotations" / f"{name}.xml", f"<annotation>{objects}</annotation>")


@writer("visdrone", "line", 1)
def visdrone(root, truth=TRUTH):
    for split, images in truth.items():
        for name, rows in images.items():
            image(root / f"VisDrone2019-DET-{split}" / "images" / f"{name}.jpg")
            lines = (f"{x0},{y0},{x1 - x0},{y1 - y0},1,{k + 1},0,1\n" for k, x0, y0, x1, y1 in rows)
            write(root / f"VisDrone2019-DET-{split}" / "annotations" / f"{name}.txt", "".join(lines))


@writer("ndjson", "line", 5, step=0)
def ndjson(root, truth=TRUTH):
    lines = [{"type": "dataset", "task": "detect", "class_names": dict(enumerate(CLASSES))}]
    for split, images in truth.items():
        for name, rows in images.items():
            image(root / "images" / split / f"{name}.jpg")
            boxes = [
                [k, (x0 + x1) / 2 / WIDTH, (y0 + y1) / 2 / HEIGHT, (x1 - x0) / WIDTH, (y1 - y0) / HEIGHT]
                for k, x0, y0, x1, y1 in rows
            ]
            lines.append({"type": "image", "file": f"{name}.jpg", "split": split, "annotations": {"boxes": boxes}})
    write(root / "pets.ndjson", "".join(f"{json.dumps(line)}\n" for line in lines))


@writer("labelme", "shape", 1)
def labelme(root, truth=TRUTH):
    for split, images in truth.items():
        for name, rows in images.items():
            image(root / split / f"{name}.jpg")
            shapes = [
                {"label": CLASSES[k], "points": [[x0, y0], [x1, y1]], "shape_type": "rectangle"}
                for k, x0, y0, x1, y1 in rows
            ]
            write(root / split / f"{name}.json", json.dumps({"shapes": shapes, "imagePath": f"{name}.jpg"}))


@writer("cvat", "c.jpg, shape", 1)
def cvat(root, truth=TRUTH):
    parts = []
    for split, images in truth.items():
        for name, rows in images.items():
            image(root / "images" / split / f"{name}.jpg")
            boxes = (f'<box label="{CLASSES[k]}" xtl="{a}" ytl="{b}" xbr="{c}" ybr="{d}"/>' for k, a, b, c, d in rows)
            parts.append(f'<image name="{name}.jpg" subset="{split}">{"".join(boxes)}</image>\n')
    write(root / "annotations.xml", f"<annotations>\n{''.join(parts)}</annotations>")


def written(name, truth=TRUTH, root=SET):
    assert name in WRITERS, f"The contract tests need a sample of {name}. Add its writer to tests/datasets.py."
    WRITERS[name](root, truth)
    return root


def contents(dataset):
    """Return the dataset in the shape of TRUTH, however its reader numbers the classes."""
    labels = [CLASSES.index(name) if name in CLASSES else label for label, name in enumerate(dataset.classes)]
    return {
        split: {
            s.image.stem: [
                (k if k < 0 else labels[k], *map(round, box)) for k, box in zip(s.labels, s.boxes.tolist(), strict=True)
            ]
            for s in samples
        }
        for split, samples in dataset.splits.items()
    }


def edit(path, old, new):
    text = Path(path).read_text(encoding="utf-8")
    assert old in text
    write(path, text.replace(old, new))
