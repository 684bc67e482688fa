"""Trains each family with each attention block, and scores its float and int8 files.

For one network of each family, it also measures what keeping each part in float does to the error and the latency.
"""

import re
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import click
import numpy as np
import onnx
from pools import local_workers, outcomes

from nasyolo.commands.val import score
from nasyolo.data import read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.inference.float_nodes import decoding_nodes
from nasyolo.inference.int8.convert import to_int8
from nasyolo.inference.ort import OnnxForward, onnxruntime
from nasyolo.latency.timing import ROUNDS, cpu_clock, interleave, summarise
from nasyolo.models.folder import TrainedModel
from nasyolo.space import parse_space
from nasyolo.training import TrainingOptions
from nasyolo.training.conversion import Conversion
from nasyolo.training.inputs import Inputs
from nasyolo.training.job import Job, JobResult, OnProgress, fit
from nasyolo.training.validation import letterboxed
from nasyolo.utils.hardware import CPU
from nasyolo.utils.observer import Observer

BLOCKS = "se", "triplet", "lka", "cot"
# By the names of their nodes.
PARTS = {
    "stem": "^/stem",
    "self-attention": "/attn/",
    "blocks": "^/neck_out",
    "predictors": r"_preds|_branches\.\d\.2/Conv",
    "heads": "_branches|_convs|_preds",
}


def conversions(graph: bytes) -> int:
    """Count the conversions that are left once ONNX Runtime has fused what it can."""
    with tempfile.TemporaryDirectory() as scratch:
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath, options.log_severity_level = f"{scratch}/run.onnx", 4
        onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        counts = Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)
    return counts["QuantizeLinear"] + counts["DequantizeLinear"]


def float_parts(trained: TrainedModel, data: TrainingData) -> dict[str, tuple[float, float]]:
    """Return the score error and the latency with each part in float, as shares of those with only the decoding."""
    graph = trained.graph()
    examples, images = (
        letterboxed(split, range(32)).inputs.contiguous().numpy()[:, None] for split in (data.train, data.val)
    )
    forwards = {}
    for name, pattern in {"none": "^$", **PARTS}.items():
        model = onnx.load_from_string(graph)
        kept = [node.name for node in model.graph.node if re.search(pattern, node.name)]
        forwards[name] = OnnxForward(to_int8(model, examples, [*kept, *decoding_nodes(model.graph)]), 1)
    exact, *outputs = (
        np.stack([run(image)[0, 4:] for image in images]) for run in (OnnxForward(graph, 1), *forwards.values())
    )
    errors = [np.linalg.norm(output - exact) for output in outputs]
    timings = interleave([partial(run, images[0]) for run in forwards.values()], 2 * ROUNDS, cpu_clock(1))
    ms = [summarise(rounds)[0] for rounds in timings]
    return {name: (errors[index] / errors[0], ms[index] / ms[0]) for index, name in enumerate(PARTS, 1)}


def scored(data: Path, job: Job, on_progress: OnProgress) -> JobResult:
    trained, splits = TrainedModel(job.architecture, job.data.classes, fit(job, on_progress)), read_dataset(data).splits
    conversion, unseen = Conversion(trained, job.data.train), [*splits["val"], *splits.get("test", ())]
    graphs = {precision: conversion.graph(precision) for precision in ("fp32", "int8")}
    scores = {precision: score(conversion.model(graph), unseen)["map"] for precision, graph in graphs.items()}
    parts = float_parts(trained, job.data) if "triplet" in job.architecture.block_names else {}
    return JobResult(scores | {"conversions": conversions(graphs["int8"]), "parts": parts}, 0)


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.option("--weights", required=True, help="A pretrained YOLO11n. YOLOX trains from scratch.")
@click.option("--imgsz", default="96x128", show_default=True)
@click.option("--epochs", default=24, show_default=True)
@click.option("--block", "blocks", multiple=True, default=BLOCKS, show_default=True)
@click.option("--workers", type=int)
def main(data, weights, imgsz, epochs, blocks, workers) -> None:
    with tempfile.TemporaryDirectory() as scratch, local_workers(partial(scored, data), workers) as pool:
        for model, start in {"yolo11n": weights, "yolox-nano": "none"}.items():
            inputs, jobs = Inputs.resolve(TrainingOptions(data=data, weights=[start]), [model], CPU, Observer()), []
            for block in blocks:
                form = parse_space(f"model: {model}\nimgsz: {imgsz}\nattention: {{neck.out.*: {block}}}").first()
                jobs.append(
                    inputs.job(form, TrainingData.decoded(inputs.dataset, form.imgsz, Path(scratch)), epochs, 1)
                )
            for index, result in outcomes(pool, jobs):
                fp32, int8, count, parts = result.metrics.values()
                print(f"{model:<11}{blocks[index]:<8}{fp32:6.2f}{int8 - fp32:+6.2f}{count:4} conversions", flush=True)
                for name, (error, ms) in parts.items():
                    print(f"  {name} in float: error {error - 1:+.0%}, latency {ms - 1:+.0%}")


if __name__ == "__main__":
    import int8_blocks  # workers do not run the main script, so they must find its functions in a module

    int8_blocks.main()
