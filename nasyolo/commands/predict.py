"""Runs a model on images and videos, and writes what it finds."""

import json
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from nasyolo.commands.model_data import ModelData
from nasyolo.commands.predict_sources import find_sources, is_video, shorten
from nasyolo.data import images
from nasyolo.data.draw import draw_detections
from nasyolo.inference import CONFIDENCE
from nasyolo.inference.model import Model, load_model
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import (
    atomic_write,
    display_path,
    numbered,
    refuse_inside,
    refuse_writing_near,
    reserve_folder,
    write_text,
)
from nasyolo.utils.observer import Observer
from nasyolo.utils.parallel import in_threads

PREDICTIONS = Path("predictions")

Record = dict[str, Any]


def predict(
    model: Path,
    given: Sequence[Path],
    observer: Observer,
    *,
    out: Path | None,
    device: str | None,
    save: Collection[str],
    conf: float | None,
    max_det: int | None,
) -> dict[str, Any]:
    """Detect objects in the given files. An unreadable file is listed under `errors`, and does not stop the others."""
    usual = PREDICTIONS / shorten(given[0].resolve().stem or "root")
    # The numbered alternatives lie beside the usual folder, so checking it covers them too.
    refuse_inside(given, out or usual, what="a source")
    if data := ModelData(model).path:
        refuse_writing_near(data, out or usual, model)
    loaded, (names, skipped) = load_model(model, device), find_sources(given)
    thresholds = {"option": conf, "model": loaded.conf, "default": CONFIDENCE}
    origin, threshold = next((origin, value) for origin, value in thresholds.items() if value is not None)
    with reserve_folder([out] if out else numbered(usual)) as folder:
        result = Prediction(loaded, names, folder, save, threshold, max_det, observer).run()
    return result | {"skipped": skipped, "conf": threshold, "conf_from": origin}


@dataclass(frozen=True)
class Prediction:
    model: Model
    names: dict[Path, Path]  # for each source file, the name of its results under `out`
    out: Path
    save: Collection[str]
    conf: float
    max_det: int | None
    observer: Observer
    records: list[Record] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def run(self) -> dict[str, Any]:
        start = time.perf_counter()
        if "labels" in self.save:
            write_text(self.out / "labels/classes.txt", "".join(f"{name}\n" for name in self.model.classes))
        try:
            with closing(in_threads(self._predict_image, filterfalse(is_video, self.names))) as results:
                for result in results:
                    self.errors.append(result) if isinstance(result, str) else self._keep(result)
            for file in filter(is_video, self.names):
                self._predict_video(file)
        except KeyboardInterrupt:
            self.observer.notice(f"The results of {len(self.records):,} images are in {display_path(self.out)}.")
            raise
        finally:
            if "json" in self.save:
                write_text(self.out / "predictions.json", json.dumps(self.records))
        counts = Counter(found["name"] for record in self.records for found in record["detections"])
        return {
            "out": display_path(self.out),
            "seconds": time.perf_counter() - start,
            "counts": dict(counts.most_common()),
            "errors": self.errors,
            "predictions": self.records,
        }

    def _keep(self, record: Record) -> None:
        self.records.append(record)
        self.observer.progress(f"{len(self.records):,} images", min(1, len(self.records) / len(self.names)), None)

    def _predict_image(self, file: Path) -> Record | str:
        try:
            with images.large_image_lock(*images.read_header(file)[:2]):
                record, drawn = self._detect(file, None, images.read_rgb(file))
        except InputError as error:
            return str(error)
        if drawn:
            with atomic_write(self.out / "images" / f"{self.names[file]}.jpg") as temporary:
                drawn.save(temporary, quality=90)
        return record

    def _predict_video(self, file: Path) -> None:
        from nasyolo.inference.video import VideoReader, write_video  # FFmpeg takes a while to load

        def drawn_frames() -> Iterator[np.ndarray]:
            for record, drawn in results:
                self._keep(record)
                yield np.asarray(drawn)

        video = VideoReader(file)
        with closing(in_threads(lambda frame: self._detect(file, *frame), video.frames())) as results:
            if "images" in self.save:
                write_video(self.out / "images" / f"{self.names[file]}.mp4", drawn_frames(), video)
            else:
                for record, _ in results:
                    self._keep(record)
        if video.damage:
            self.errors.append(video.damage)

    def _detect(self, file: Path, frame: int | None, pixels: np.ndarray) -> tuple[Record, Image.Image | None]:
        classes, (height, width) = self.model.classes, pixels.shape[:2]
        [rows] = self.model.detect([pixels], self.conf, self.max_det)
        rows = rows[(rows[:, 2:4] > rows[:, :2]).all(1)]  # a box that lay in the padding has no area after clipping
        if "labels" in self.save:
            ending = "" if frame is None else f"_{frame:06}"
            write_text(self.out / "labels" / f"{self.names[file]}{ending}.txt", _yolo_rows(rows, width, height))
        detections = [
            {"class": int(k), "name": classes[int(k)], "score": round(score, 4), "box": [round(v, 2) for v in box]}
            for *box, score, k in rows.tolist()
        ]
        record = {"source": str(file), "frame": frame, "width": width, "height": height, "detections": detections}
        return record, draw_detections(Image.fromarray(pixels), rows, classes) if "images" in self.save else None


def _yolo_rows(rows: np.ndarray, width: int, height: int) -> str:
    low, high = np.split(rows[:, :4] / ([width, height] * 2), 2, axis=1)
    table = np.column_stack((rows[:, 5], (low + high) / 2, high - low))
    return "".join(f"{label:.0f} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n" for label, x, y, w, h in table)
