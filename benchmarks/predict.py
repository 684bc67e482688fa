"""Compares `nasyolo predict` with Ultralytics' on one ONNX file, and our timer with a plain ONNX Runtime loop.

Both draw and save every image. Each is timed as a whole command, and again without its imports and loading.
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
from pathlib import Path

import click
import numpy as np
import peer

from nasyolo.data import images
from nasyolo.data.paths import files_in
from nasyolo.inference.model import load_onnx
from nasyolo.inference.ort import onnxruntime
from nasyolo.latency.deployment import time_model

EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)


def plain_ms(file: Path) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    feed = {tensor.name: np.random.rand(*tensor.shape).astype(np.float32) for tensor in session.get_inputs()}
    return 1000 * statistics.median(timeit.repeat(lambda: session.run(None, feed), number=1, repeat=120)[20:])


def compare(file: Path, folder: Path, count: int) -> None:
    start = time.perf_counter()
    peer.run_script("peer_predict.py", folder, file, folder / "in")
    peer_seconds, middle = float((folder / "seconds").read_text()), time.perf_counter()
    command = [sys.executable, "-m", "nasyolo", "predict", file, "in", "--json"]
    seconds, end = json.loads(subprocess.check_output(command, cwd=folder))["seconds"], time.perf_counter()
    timings = {"command": (middle - start, end - middle), "images alone": (peer_seconds, seconds)}
    for label, (ultralytics, nasyolo) in timings.items():
        rates = f"{count / ultralytics:6.1f} and {count / nasyolo:6.1f}"
        print(f"{count:5} images, {label:<13}{rates} a second: {ultralytics / nasyolo:.2f}×")


@click.command(help=__doc__)
@click.argument("file", metavar="MODEL.onnx", type=EXISTING)
@click.argument("source", type=EXISTING)
def main(file: Path, source: Path) -> None:
    pairs = [(time_model(load_onnx(file))[0], plain_ms(file)) for _ in range(5)]
    timer, plain = map(statistics.median, zip(*pairs, strict=True))
    print(f"our timer {timer:.2f} ms, a plain loop {plain:.2f} ms: {timer / plain - 1:+.1%}")
    for count in (10, 1000):
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "in")).mkdir()
            for number, image in zip(range(count), itertools.cycle(files_in(source, images.SUFFIXES))):
                shutil.copyfile(image, folder / f"{number}{image.suffix}")
            compare(file, folder.parent, count)


if __name__ == "__main__":
    main()
