"""Runs Ultralytics in its own process on a copy of a dataset, and scores its models with nasyolo's evaluator."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np

from nasyolo.data import Dataset
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.models.pretrained import build_from
from nasyolo.training.job import Job, score

# What makes a short run faster or better: images in memory, no scoring between epochs, an update on every batch and a
# short warm-up. Ultralytics refuses bf16 and channels-last on a CPU.
TUNING = {"cache": "ram", "val": False, "plots": False, "deterministic": False, "optimizer": "AdamW", "lr0": 0.002}
TUNING |= {"nbs": 16, "warmup_epochs": 1, "warmup_bias_lr": 0.0}


def copy_as_yolo(dataset: Dataset, folder: Path) -> Path:
    """Copy the dataset in YOLO format, since Ultralytics reads no other and writes into its data."""
    if (folder / "data.yaml").exists():
        return folder / "data.yaml"
    for split in ("train", "val"):
        images, labels = folder / "images" / split, folder / "labels" / split
        images.mkdir(parents=True)
        labels.mkdir(parents=True)
        for index, sample in enumerate(dataset.splits[split]):
            shutil.copyfile(sample.image, images / f"{index}{sample.image.suffix}")
            low, high = np.split(sample.boxes / ([sample.width, sample.height] * 2), 2, axis=1)
            rows = np.column_stack((sample.labels, (low + high) / 2, high - low))[~sample.ignored]
            np.savetxt(labels / f"{index}.txt", rows, "%g")
    content = {"path": str(folder), "train": "images/train", "val": "images/val", "names": dataset.classes}
    (folder / "data.yaml").write_text(json.dumps(content))
    return folder / "data.yaml"


def run_script(name: str | Path, folder: Path, *arguments: object) -> None:
    """Run a script of this directory offline, with Ultralytics' settings kept in `folder`."""
    settings = folder / "settings"
    (settings / "Ultralytics").mkdir(parents=True, exist_ok=True)
    # Without this font Ultralytics would go to the network for one.
    shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), settings / "Ultralytics/Arial.ttf")
    offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(settings)}
    command = [sys.executable, (Path(__file__).parent / name).resolve(), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, cwd=folder, env=os.environ | offline)
    if done.returncode:
        sys.exit(done.stderr.decode(errors="replace"))


def train(job: Job, data: Path, folder: Path, threads: int = 0, **tuning: Any) -> dict[str, Any]:
    """Run the job with `YOLO.train()`, or reuse a finished run. Return its weights and its seconds without imports."""
    if not (folder / "run.json").exists():
        size, device = max(job.architecture.imgsz), "cpu" if job.device.type == "cpu" else job.device.index
        arguments = {"data": str(data), "imgsz": size, "epochs": job.epochs, "seed": job.seed, "device": device}
        # On a GPU, its check of mixed precision would download a model.
        arguments |= {"project": str(folder), **({} if device == "cpu" else {"amp": "bf16"}), **tuning}
        model = job.weights or f"{job.architecture.model}.yaml"
        run_script("peer_train.py", folder, model, threads, json.dumps(arguments))
    run: dict[str, Any] = json.loads((folder / "run.json").read_text())
    return run


def map_of(run: dict[str, Any], job: Job) -> float:
    network = build_from(read_checkpoint(Path(run["weights"])), job.architecture, job.data.classes)
    return float(score(network, job)["map"])
