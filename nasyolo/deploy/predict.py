"""Runs a model on images and videos, and writes what it finds."""

import json
import os
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from nasyolo.data import images
from nasyolo.data.draw import draw_detections
from nasyolo.data.lookup import files_in
from nasyolo.deploy.model import Model, load_model
from nasyolo.deploy.own_data import OwnData
from nasyolo.errors import InputError, RunError
from nasyolo.files import (
    first_free,
    is_taken,
    refuse_inside,
    refuse_writing_near,
    require_new,
    shown,
    staged,
    write_text,
)
from nasyolo.observer import Observer
from nasyolo.parallel import in_threads

PREDICTIONS = Path("predictions")
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv"}
USUAL_FPS = 30

Record = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Prediction:
    model: Model
    files: dict[Path, Path]  # each source's name under `out`
    out: Path
    save: Collection[str]
    conf: float
    max_det: int

    @classmethod
    def prepare(
        cls, model: Path, sources: Sequence[Path], out: Path | None, device: str | None, **settings: Any
    ) -> Prediction:
        if out and is_taken(out):
            require_new(out)
        out = out or first_free(PREDICTIONS / sources[0].resolve().stem)
        refuse_inside(sources, out, what="a source")
        if data := OwnData.of(model).path:
            refuse_writing_near(data, out, model)
        return cls(model=load_model(model, device), files=_named(sources), out=out, **settings)

    def run(self, observer: Observer) -> dict[str, Any]:
        """A file that cannot be read is listed under `errors`, and the others are done all the same."""
        start, records, errors = time.perf_counter(), list[Record](), list[str]()
        videos = [file for file in self.files if file.suffix.lower() in VIDEO_SUFFIXES]
        stills = in_threads(self._image, (file for file in self.files if file.suffix.lower() not in VIDEO_SUFFIXES))
        for results in (stills, *map(self._video, videos)):
            for record in results:
                if isinstance(record, str):
                    errors.append(record)
                else:
                    records.append(record)
                observer.progress(f"{len(records):,} images", min(1, len(records) / len(self.files)), None)
        if "json" in self.save:
            write_text(self.out / "predictions.json", json.dumps(records))
        if "labels" in self.save:
            write_text(self.out / "labels/classes.txt", "".join(f"{name}\n" for name in self.model.classes))
        counts = Counter(each["name"] for record in records for each in record["detections"])
        summary = {"out": shown(self.out), "seconds": time.perf_counter() - start, "counts": dict(counts.most_common())}
        return summary | {"errors": errors, "predictions": records}

    def _image(self, file: Path) -> Record | str:
        try:
            with images.room_for(*images.upright_size(file)):
                record, drawn = self._detect(file, (None, images.read_rgb(file)))
        except InputError as error:
            return str(error)
        if drawn:
            name = self.files[file]
            with staged(self.out / "images" / name.with_name(f"{name.stem}.jpg")) as draft:
                drawn.save(draft, quality=90)
        return record

    def _video(self, file: Path) -> Iterator[Record | str]:
        # A playlist in a video's place must not make FFmpeg fetch anything.
        os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "protocol_whitelist;file"
        capture, writer, record = cv2.VideoCapture(str(file.resolve())), None, None
        with ExitStack() as stack:
            stack.callback(capture.release)
            frames = enumerate(_frames(capture))
            for record, drawn in in_threads(partial(self._detect, file), frames):
                if drawn:
                    writer = writer or self._writer(file, capture.get(cv2.CAP_PROP_FPS), drawn.size, stack)
                    writer.write(cv2.cvtColor(np.asarray(drawn), cv2.COLOR_RGB2BGR))
                yield record
        if record is None:
            yield f"{file}: this video cannot be read."

    def _writer(self, file: Path, fps: float, extent: tuple[int, int], stack: ExitStack) -> cv2.VideoWriter:
        draft = stack.enter_context(staged(self.out / "images" / self.files[file].with_suffix(".mp4")))
        writer = cv2.VideoWriter(str(draft), cv2.VideoWriter.fourcc(*"mp4v"), fps or USUAL_FPS, extent)
        stack.callback(writer.release)
        if not writer.isOpened():
            raise RunError("This OpenCV cannot write MP4 video. Pass --save json.")
        return writer

    def _detect(self, file: Path, numbered: tuple[int | None, np.ndarray]) -> tuple[Record, Image.Image | None]:
        (frame, pixels), classes = numbered, self.model.classes
        [rows], (height, width) = self.model.detect([pixels], self.conf, self.max_det), pixels.shape[:2]
        rows = rows[(rows[:, 2:4] > rows[:, :2]).all(1)]  # one that lay in the padding has no area left
        if "labels" in self.save:
            name = self.files[file]
            stem = name.stem + ("" if frame is None else f"_{frame:06}")
            write_text(self.out / "labels" / name.with_name(f"{stem}.txt"), _yolo_rows(rows, width, height))
        detections = [
            {"class": int(k), "name": classes[int(k)], "score": round(score, 4), "box": [round(v, 2) for v in box]}
            for *box, score, k in rows.tolist()
        ]
        record = {"source": str(file), "frame": frame, "width": width, "height": height, "detections": detections}
        return record, draw_detections(Image.fromarray(pixels), rows, classes) if "images" in self.save else None


def _named(sources: Sequence[Path]) -> dict[Path, Path]:
    """Folders keep their layout. Where two files would be written under one name, the later gets a number."""
    names, taken = dict[Path, Path](), Counter[str]()
    for source in sources:
        if not source.exists():
            raise InputError(f"{source}: no such file or folder. Give images, videos, or folders of them.")
        if not (files := files_in(source, images.SUFFIXES | VIDEO_SUFFIXES) if source.is_dir() else [source]):
            raise InputError(f"{source} holds no images or videos.")
        for file in (file for file in files if file not in names):
            name = own = file.relative_to(source if source.is_dir() else source.parent)
            while taken[key := str(name.with_suffix("")).casefold()] or name.stem == "classes":
                taken[str(own)] += 1
                name = own.with_stem(f"{own.stem}-{taken[str(own)] + 1}")
            names[file], taken[key] = name, 1
    return names


def _frames(capture: cv2.VideoCapture) -> Iterator[np.ndarray]:
    while (frame := capture.read()[1]) is not None:
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def _yolo_rows(rows: np.ndarray, width: int, height: int) -> str:
    low, high = np.split(rows[:, :4] / ([width, height] * 2), 2, axis=1)
    table = np.column_stack((rows[:, 5], (low + high) / 2, high - low))
    return "".join(f"{label:.0f} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n" for label, x, y, w, h in table)
