"""Runs the GPU tests, then a real search and a real training on CUDA, all within 8 minutes."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import torch

ROOT = Path(__file__).resolve().parents[1]
LIMIT_SECONDS = 8 * 60


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, resolve_path=True), help="A small dataset. [default: the demo]")
@click.option("--device", default="cuda", show_default=True, help="cpu rehearses the search and the training alone.")
def main(data: str | None, device: str) -> None:
    if device != "cpu" and not torch.cuda.is_available():
        sys.exit("torch finds no CUDA GPU.")
    start = time.monotonic()

    def run(name: str, folder: Path | str, *arguments: object) -> str:
        began = time.monotonic()
        command = [sys.executable, "-m", *map(str, arguments)]
        left = LIMIT_SECONDS - (began - start)
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, encoding="utf-8", timeout=left)
        if done.returncode:
            sys.exit(f"{done.stdout}\n{name} failed with status {done.returncode}.")
        print(f"== {name}: {time.monotonic() - began:.0f} s", flush=True)
        return done.stdout

    if device != "cpu":
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
        print(run("GPU tests", ROOT, "pytest", "-q", "-m", "gpu", "-n", 4))
    training = ["--device", device, *(["--data", data, "--weights", "none"] if data else [])]
    limits = ["--budget-ms", 3, "--trials", 6, "--proxy-epochs", 6, "--time", "150s"]
    with tempfile.TemporaryDirectory() as folder:
        print(run("search", folder, "nasyolo", "search", ROOT / "spaces/neck_attention.yaml", *limits, *training))
        metrics = json.loads(run("train", folder, "nasyolo", "train", "best", "--epochs", 25, "--json", *training))
    print(f"mAP {metrics['map']:.1f}; ONNX differs from torch by {metrics['onnx_difference']:.1e}")
    print(f"== all: {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
