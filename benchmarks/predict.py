"""`nasyolo predict` beside Ultralytics' on the same ONNX file, and our timer beside a plain ONNX Runtime loop.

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
from nasyolo.data.lookup import files_in
from nasyolo.inference.model import OnnxModel
from nasyolo.inference.ort import onnxruntime

EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)


def plain_ms(file: Path) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    feed = {each.name: np.random.rand(*each.shape).astype(np.float32) for each in session.get_inputs()}
    return 1000 * statistics.median(timeit.repeat(lambda: session.run(None, feed), number=1, repeat=120)[20:])


def compare(file: Path, folder: Path, count: int) -> None:
    start = time.perf_counter()
    peer.run_script("peer_predict.py", folder, file, folder / "in")
    theirs, middle = float((folder / "seconds").read_text()), time.perf_counter()
    command = [sys.executable, "-m", "nasyolo", "predict", file, "in", "--json"]
    ours, end = json.loads(subprocess.check_output(command, cwd=folder))["seconds"], time.perf_counter()
    for label, (other, own) in {"command": (middle - start, end - middle), "images alone": (theirs, ours)}.items():
        print(f"{count:5} images, {label:<13}{count / other:6.1f} and {count / own:6.1f} a second: {other / own:.2f}×")


@click.command(help=__doc__)
@click.argument("file", metavar="MODEL.onnx", type=EXISTING)
@click.argument("source", type=EXISTING)
def main(file: Path, source: Path) -> None:
    pairs = [(OnnxModel(file).latency_ms(), plain_ms(file)) for _ in range(5)]
    ours, plain = map(statistics.median, zip(*pairs, strict=True))
    print(f"our timer {ours:.2f} ms, a plain loop {plain:.2f} ms: {ours / plain - 1:+.1%}")
    for count in (10, 1000):
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "in")).mkdir()
            for number, image in zip(range(count), itertools.cycle(files_in(source, images.SUFFIXES))):
                shutil.copyfile(image, folder / f"{number}{image.suffix}")
            compare(file, folder.parent, count)


if __name__ == "__main__":
    main()
