"""Trains each family with each attention block, and scores its float and int8 files. It counts conversions too."""

import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import click
import onnx
from pools import local_workers, outcomes

from nasyolo.commands.val import score
from nasyolo.data import read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.inference.ort import onnxruntime
from nasyolo.models.folder import TrainedModel
from nasyolo.space import parse_space
from nasyolo.training import TrainingOptions
from nasyolo.training.conversion import Conversion
from nasyolo.training.inputs import Inputs
from nasyolo.training.job import Job, JobResult, OnProgress, fit
from nasyolo.utils.hardware import CPU
from nasyolo.utils.observer import Observer

BLOCKS = "se", "triplet", "lka", "cot"


def conversions(graph: bytes) -> int:
    """Count the conversions that are left once ONNX Runtime has fused what it can."""
    with tempfile.TemporaryDirectory() as scratch:
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath, options.log_severity_level = f"{scratch}/run.onnx", 4
        onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        counts = Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)
    return counts["QuantizeLinear"] + counts["DequantizeLinear"]


def scored(data: Path, job: Job, on_progress: OnProgress) -> JobResult:
    trained, splits = TrainedModel(job.architecture, job.data.classes, fit(job, on_progress)), read_dataset(data).splits
    conversion, unseen = Conversion(trained, job.data.train), [*splits["val"], *splits.get("test", ())]
    graphs = {precision: conversion.graph(precision) for precision in ("fp32", "int8")}
    scores = {precision: score(conversion.model(graph), unseen)["map"] for precision, graph in graphs.items()}
    return JobResult(scores | {"conversions": conversions(graphs["int8"])}, 0)


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.option("--weights", required=True, help="A pretrained YOLO11n. YOLOX trains from scratch.")
@click.option("--imgsz", default="96x128", show_default=True)
@click.option("--epochs", default=24, show_default=True)
@click.option("--workers", type=int)
def main(data, weights, imgsz, epochs, workers) -> None:
    with tempfile.TemporaryDirectory() as scratch, local_workers(partial(scored, data), workers) as pool:
        for model, start in {"yolo11n": weights, "yolox-nano": "none"}.items():
            inputs, jobs = Inputs.resolve(TrainingOptions(data=data, weights=[start]), [model], CPU, Observer()), []
            for block in BLOCKS:
                form = parse_space(f"model: {model}\nimgsz: {imgsz}\nattention: {{neck.out.*: {block}}}").first()
                jobs.append(
                    inputs.job(form, TrainingData.decoded(inputs.dataset, form.imgsz, Path(scratch)), epochs, 1)
                )
            for index, result in outcomes(pool, jobs):
                fp32, int8, count = result.metrics.values()
                print(f"{model:<11}{BLOCKS[index]:<8}{fp32:6.2f}{int8 - fp32:+6.2f}{count:4} conversions", flush=True)


if __name__ == "__main__":
    import int8_blocks  # workers do not run the main script, so they must find its functions in a module

    int8_blocks.main()
