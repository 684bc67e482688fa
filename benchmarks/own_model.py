"""Trains a model with Ultralytics, makes it faster with the README's commands, and checks that with Ultralytics.

A step whose result is already in --work is skipped.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import click
import peer
import torch
from front_data import prepared

from nasyolo import api
from nasyolo.data import read_dataset
from nasyolo.report.comparison import headline


def nasyolo(work: Path, result: str, *arguments: object) -> None:
    if not (work / result).exists():
        subprocess.run([sys.executable, "-m", "nasyolo", *map(str, arguments)], cwd=work, check=True)


def fine_tune(data: Path, weights: Path, imgsz: int, epochs: int, work: Path) -> None:
    copy = peer.copy_as_yolo(read_dataset(data), work / "copy")
    arguments = {"data": str(copy), "imgsz": imgsz, "epochs": epochs, "project": str(work / "peer"), **peer.TUNING}
    peer.run_script("peer_train.py", work / "peer", weights, torch.get_num_threads(), json.dumps(arguments))
    shutil.copy(json.loads((work / "peer/run.json").read_text())["weights"], work / "best.pt")


def exported_by_ultralytics(file: Path, imgsz: str, scratch: Path) -> Path:
    scratch.mkdir(exist_ok=True)
    peer.run_script("peer_export.py", scratch, shutil.copy(file, scratch), "", *imgsz.split("x"))
    return scratch / "fp32.onnx"


def predict_ms(file: Path, images: Path, scratch: Path) -> float:
    peer.run_script("peer_predict.py", scratch, file, "predict", images)
    return 1000 * float((scratch / "seconds").read_text()) / len(list(images.iterdir()))


@click.command(help=__doc__)
@click.argument("name")
@click.option("--data", type=Path, required=True, help="The folder that holds the dataset with this name.")
@click.option("--weights", type=Path, required=True, help="A pretrained model, or a name such as yolov8n.yaml.")
@click.option("--work", type=Path, required=True)
@click.option("--imgsz", default=224, show_default=True)
@click.option("--epochs", default=40, show_default=True, help="Of Ultralytics' fine-tuning.")
@click.option("--search", "options", default="--time 20m", show_default=True, help="Further options of the search.")
def main(name: str, data: Path, weights: Path, work: Path, imgsz: int, epochs: int, options: str) -> None:
    (work := work.resolve()).mkdir(parents=True, exist_ok=True)
    data, theirs, folder = prepared(name, data, work), work / "best.pt", work / "models/fast"
    if not theirs.exists():
        fine_tune(data, weights.resolve() if weights.exists() else weights, imgsz, epochs, work)
    nasyolo(work, "studies", "search", "--weights", "best.pt", "--data", data, "--speedup", 2, *options.split())
    nasyolo(work, "models/fast/metrics.json", "train", "best", "--out", folder)
    nasyolo(work, "models/fast/model.pt", "export", folder, "--format", "ultralytics")

    result = api.compare(theirs, folder)
    print("model.onnx:", headline(result))
    files = {"a": theirs, "b": folder / "model.pt"}
    a, b = (exported_by_ultralytics(file, result[key]["imgsz"], work / key) for key, file in files.items())
    for label, file in {"model.onnx": folder / "model.onnx", "Ultralytics' export of model.pt": b}.items():
        print(f"{label}: {api.compare(a, file, data=data)['speedup']:.2f}× as fast as Ultralytics' export of best.pt")
    images = read_dataset(data).splits["test"][0].image.parent
    for file in [*files.values(), folder / "model.onnx"] * 2:
        print(f"YOLO('{file.name}').predict: {predict_ms(file, images, work / 'a'):.1f} ms an image")


if __name__ == "__main__":
    main()
