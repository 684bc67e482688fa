"""`nasyolo val`."""

from pathlib import Path

import click

from nasyolo.cli.console import Display, console, print_facts, print_json
from nasyolo.cli.options import COUNT, PATH, data_option, device_option, examples, imgsz_option, json_option
from nasyolo.cli.scores import score_lines
from nasyolo.inference.metrics import TITLES
from nasyolo.report.columns import Column, fitted
from nasyolo.space import Size

# A larger confusion matrix is left to --json and --curves.
MAX_CLASSES = 12


@click.command(epilog=examples("val models/pets --split test", "val best.pt --data pets/"))
@click.argument("model", type=PATH)
@data_option
@click.option("--split", type=click.Choice(["train", "val", "test"]), help="[default: val]")
@click.option(
    "--images", type=PATH, metavar="LIST", help="Score only the images that this text file names, one a line."
)
@click.option("--stress", is_flag=True, help="Also score synthetic blurred, occluded, dark and rotated copies.")
@click.option("--max-det", type=COUNT, metavar="N", help="Scored in an image. [default: 100, or more in denser scenes]")
@imgsz_option
@click.option("--curves", type=PATH, metavar="FILE", help="Plot the curves and the confusion matrix into this .png.")
@device_option
@json_option
def val(
    model: Path,
    data: Path | None,
    split: str | None,
    images: Path | None,
    stress: bool,
    max_det: int | None,
    imgsz: Size | None,
    curves: Path | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Score MODEL, by default on the data that it was trained on.

    MODEL is a model folder, an ONNX file, an OpenVINO folder or an Ultralytics .pt.
    """
    from nasyolo.commands.val import validate

    with Display() as display:
        result = validate(
            model,
            display,
            data=data,
            split=split,
            images=images,
            stress=stress,
            max_det=max_det,
            device=device,
            size=imgsz,
            plot=curves,
        )
    if as_json:
        print_json(result)
        return
    out = console()
    speed = f"{result['fps']:.1f} FPS ({result['latency_ms']:.2f} ms) on {result['timed_on']}"
    print_facts(score_lines(result, result["average_recall"], result) | {"Speed": speed})
    if len(classes := result["per_class"]) <= MAX_CLASSES:
        names = [*(f"{label} {name}" for label, name in enumerate(classes)), "nothing"]
        counts = zip([*map(str, range(len(classes))), "nothing"], zip(*result["confusion"], strict=True), strict=True)
        columns = [Column("true \\ found", names, numeric=False), *(Column(name, [*map(str, n)]) for name, n in counts)]
        out.print("", *fitted(columns, out.width), sep="\n")
    if stress:
        rows = {"original": result} | result["stress"]
        columns = [Column("images", list(rows), numeric=False)] + [
            Column(title, [f"{row[name]:.1f}" if row[name] is not None else "-" for row in rows.values()])
            for name, title in TITLES.items()
        ]
        out.print("", *fitted(columns, out.width), sep="\n")
        out.print("\nThe copies are synthetic, and real hard scenes may score otherwise; list your own with --images.")
        print_facts({name: row["synthetic"] for name, row in result["stress"].items()})
