"""Compares `nasyolo predict` and `val` with Ultralytics' on one ONNX file, and our timer with a plain loop.

In `predict`, both draw and save every image. The floor is the time of the network alone, on all cores.
"""

import itertools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
import cv2
import numpy as np
import peer

from nasyolo.data import Sample, read_dataset
from nasyolo.inference.model import load_onnx
from nasyolo.inference.ort import onnxruntime
from nasyolo.latency.deployment import time_model
from nasyolo.utils.parallel import in_threads

FPS, FRAME = 25, (1280, 720)
EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)


def plain_ms(file: Path) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    feed = {tensor.name: np.random.rand(*tensor.shape).astype(np.float32) for tensor in session.get_inputs()}
    return 1000 * statistics.median(timeit.repeat(lambda: session.run(None, feed), number=1, repeat=120)[20:])


def floor_seconds(file: Path, count: int) -> float:
    model = load_onnx(file)
    image, start = np.zeros((1, 3, *model.size), np.float32), time.perf_counter()
    deque(in_threads(model.run, itertools.repeat(image, count)), maxlen=0)
    return time.perf_counter() - start


def compare(label: str, file: Path, mode: str, source: Path, floor: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(shutil.copy(file, scratch))  # in its folder, `val` would skip the images that it trained on
        start = time.perf_counter()
        peer.run_script("peer_predict.py", Path(scratch), file, mode, source, json.dumps({"save": mode == "predict"}))
        working, middle = float(Path(scratch, "seconds").read_text()), time.perf_counter()
        command = [sys.executable, "-m", "nasyolo", mode, file, *["--data"] * (mode == "val"), source]
        subprocess.run(command, cwd=scratch, check=True, capture_output=True)
        theirs, ours = middle - start, time.perf_counter() - middle
    print(f"{label:<24}{theirs:12.1f}{working:18.1f}{ours:9.1f}{floor:7.1f}{theirs / ours:7.2f}", flush=True)


def write_clip(file: Path, samples: Sequence[Sample]) -> None:
    """A real video changes little between frames, so each image stays for a second."""
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"mp4v"), FPS, FRAME)
    for sample in samples[: len(samples) // FPS]:
        pixels = cv2.resize(cv2.imread(str(sample.image)), FRAME)
        for shift in range(FPS):
            writer.write(np.roll(pixels, shift, 1))
    writer.release()


@click.command(help=__doc__)
@click.argument("file", metavar="MODEL.onnx", type=EXISTING)
@click.argument("data", type=EXISTING)
def main(file: Path, data: Path) -> None:
    pairs = [(time_model(load_onnx(file))[0], plain_ms(file)) for _ in range(5)]
    timer, plain = map(statistics.median, zip(*pairs, strict=True))
    print(f"our timer {timer:.2f} ms, a plain loop {plain:.2f} ms: {timer / plain - 1:+.1%}")
    print(f"{'seconds':<24}{'Ultralytics':>12}{'without start-up':>18}{'nasyolo':>9}{'floor':>7}{'ratio':>7}")
    dataset = read_dataset(data)
    for count in (10, 1000):
        samples = list(itertools.islice(itertools.cycle(dataset.splits["train"]), count))
        with tempfile.TemporaryDirectory() as scratch:
            splits = {"train": dataset.splits["val"][:1], "val": samples}
            copy, floor = (
                peer.copy_as_yolo(replace(dataset, splits=splits), Path(scratch, "data")),
                floor_seconds(file, count),
            )
            compare(f"predict, {count} images", file, "predict", copy.parent / "images/val", floor)
            compare(f"val, {count} images", file, "val", copy, floor)
            if count > FPS:
                write_clip(clip := Path(scratch, "clip.mp4"), samples)
                compare(f"predict, {count} frames", file, "predict", clip, floor)


if __name__ == "__main__":
    main()
