"""Checks a model folder's ONNX file without nasyolo's inference: its mAP by stock Ultralytics' predictions and
pycocotools, and its latency by a plain ONNX Runtime loop.
"""

import io
import json
import timeit
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from unittest import mock

import click
import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from nasyolo.data import read_dataset
from nasyolo.data.coco_writer import as_coco
from nasyolo.families.yolo11 import upstream  # noqa: F401  (imports Ultralytics offline)
from nasyolo.inference.ort import onnxruntime


def their_map(file: Path, data: Path) -> float:
    from ultralytics import YOLO

    dataset, model, truth, found = read_dataset(data), YOLO(file), COCO(), []
    truth.dataset = as_coco(samples := dataset.splits["val"], dataset.classes) | {"info": {}}
    for image, sample in zip(truth.dataset["images"], samples, strict=True):
        [result] = model.predict(sample.image, conf=0.001, iou=0.7, max_det=100, verbose=False)
        for left, top, right, bottom, score, label in result.boxes.data.tolist():
            category, box = truth.dataset["categories"][int(label)]["id"], [left, top, right - left, bottom - top]
            found.append({"image_id": image["id"], "category_id": category, "bbox": box, "score": score})
    with redirect_stdout(io.StringIO()):
        truth.createIndex()
        evaluator = COCOeval(truth, truth.loadRes(found), "bbox")
        for step in (evaluator.evaluate, evaluator.accumulate, evaluator.summarize):
            step()
    return 100 * evaluator.stats[0]


def loop_ms(file: Path) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    feed = {"images": np.random.default_rng(0).random(session.get_inputs()[0].shape, np.float32)}
    return 1000 * float(np.median(timeit.repeat(lambda: session.run(None, feed), number=1, repeat=1000)))


@click.command(help=__doc__)
@click.argument("folder", type=Path)
def main(folder: Path) -> None:
    metrics, file = json.loads((folder / "metrics.json").read_text()), folder / "model.onnx"
    print(f"{loop_ms(file):.2f} ms, {file.stat().st_size / 1e6:.2f} MB")
    data = Path(metrics["data_path"])
    print(f"mAP {metrics['map']:.2f} by `train`, and {their_map(file, data):.2f} by `predict` with one class for a box")
    from ultralytics.utils import nms

    with mock.patch.object(nms, "non_max_suppression", partial(nms.non_max_suppression, multi_label=True)):
        print(f"mAP {their_map(file, data):.2f} with several classes for a box, as Ultralytics' `val` has")


if __name__ == "__main__":
    main()
