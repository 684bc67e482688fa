"""`nasyolo train`."""

from pathlib import Path
from typing import Any

import click

from nasyolo import api
from nasyolo.cli.console import Display, console, print_facts, print_json
from nasyolo.cli.options import PATH, examples, json_option, training_options
from nasyolo.cli.scores import at_threshold, main_scores, score_lines
from nasyolo.inference.metrics import few_boxes
from nasyolo.models import COMPARISON, CURVES, SAMPLES
from nasyolo.report.comparison import details, headline
from nasyolo.training import TrainingOptions


@click.command(epilog=examples("train best", "train my_model.yaml --data pets/ --epochs 200"))
@click.argument("what", metavar="best|TRIAL|ARCH.yaml")
@click.option("--study", type=PATH, metavar="DIR", help="The study to take it from. [default: the latest]")
@click.option("--out", type=PATH, metavar="DIR", help="The model's folder. [default: under models/]")
@click.option(
    "--teacher",
    metavar="parent|MODEL|none",
    help="Distil from a model folder or a .pt file, or from the stock parent, which is then trained first. "
    "[default: for a pruned model or a new activation, --weights if they are fine-tuned for this data]",
)
@json_option
@training_options
def train(
    what: str, study: Path | None, out: Path | None, teacher: str | None, as_json: bool, training: TrainingOptions
) -> None:
    """Train a study's best, one of its trials, or an architecture file in full.

    The study supplies the data and the weights unless you give others.
    """
    with Display() as display:
        metrics = api.train(what, training=training, study=study, out=out, teacher=teacher, observer=display)
    next_command = metrics.pop("next_command")
    if as_json:
        print_json(metrics)
    else:
        print_facts(_summary(metrics))
        if comparison := metrics["comparison"]:
            console().print("", headline(comparison, ("your model", "It")), sep="\n", style="bold", soft_wrap=True)
            print_facts(details(comparison) | {"Page": str(Path(metrics["folder"], COMPARISON))})
        click.echo(f"\nNext: {next_command}")


def _summary(metrics: dict[str, Any]) -> dict[str, str]:
    lines = score_lines(metrics, metrics["recall"], metrics["threshold"])
    if caution := few_boxes(metrics["boxes"]):
        lines["Caution"] = caution
    if test := metrics["test"]:
        lines["Test split"] = f"mAP {main_scores(test)} on {test['images']:,} images, which nothing was chosen by"
        if test["left_out"]:
            lines["Test split"] += f"; {test['left_out']:,} more share a photo or video with the other splits"
        lines["Test split"] += f". At that threshold: {at_threshold(test['threshold'])}"
    return lines | {
        "Cost": f"{metrics['params_fused'] / 1e6:.2f} M parameters and {metrics['gflops']:.2f} GFLOPs, folded; "
        f"model.onnx takes {metrics['size_mb']:.1f} MB",
        "Model": metrics["folder"],
        "ONNX": "model.onnx there was checked against the torch model"
        if metrics["precision"] == "fp32"
        else f"the scores are those in {metrics['precision']}; in fp32 its mAP is {metrics['float_map']:.1f}",
        "Pictures": f"{CURVES} and {SAMPLES}",
    }
