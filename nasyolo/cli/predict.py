"""`nasyolo predict`."""

from pathlib import Path

import click

from nasyolo.cli.console import Display, print_facts, print_json
from nasyolo.cli.options import COUNT, PATH, device_option, examples, json_option
from nasyolo.commands import OUTPUTS
from nasyolo.inference import CONFIDENCE
from nasyolo.utils.errors import InputError

THRESHOLDS = {
    "option": "from --conf",
    "model": "which gave the best F1 on the validation split. --conf sets another.",
    "default": "the default. `nasyolo val` finds the best one for --conf.",
}


@click.command(
    epilog=examples("predict models/pets photos/", "predict models/pets/model.onnx clip.mp4 --conf 0.5 --save labels")
)
@click.argument("model", type=PATH)
@click.argument("sources", metavar="SOURCE...", type=PATH, nargs=-1, required=True)
@click.option(
    "--conf",
    type=click.FloatRange(0, 1),
    metavar="C",
    help=f"The least score to keep. [default: the one that `train` chose, or else {CONFIDENCE}]",
)
@click.option("--max-det", type=COUNT, metavar="N", help="Detections kept in an image. [default: all]")
@click.option(
    "--save",
    type=click.Choice(OUTPUTS),
    multiple=True,
    default=OUTPUTS[:2],
    help="Drawn boxes, one JSON file, or YOLO label files. It may be repeated. [default: images and json]",
)
@click.option("--out", type=PATH, metavar="DIR", help="Where to write. [default: under predictions/]")
@device_option
@json_option
def predict(
    model: Path,
    sources: tuple[Path, ...],
    conf: float | None,
    max_det: int | None,
    save: tuple[str, ...],
    out: Path | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Detect objects in images, videos, or folders of them.

    MODEL is a model folder, an ONNX file, an OpenVINO folder or an Ultralytics .pt.
    """
    from nasyolo.commands import predict

    with Display() as display:
        result = predict.predict(model, sources, display, out=out, device=device, save=save, conf=conf, max_det=max_det)
        for error in result["errors"][1:]:
            display.notice(error)
    count, found = len(result["predictions"]), ", ".join(f"{n:,} {name}" for name, n in result["counts"].items())
    if as_json:
        print_json(result)
    elif count:
        lines = {
            "Images": f"{count:,}, at {count / result['seconds']:.0f} a second",
            "Found": found or f"nothing that scores over {result['conf']:g}",
            "Threshold": f"{result['conf']:g}, {THRESHOLDS[result['conf_from']]}",
            "Written to": result["out"],
        }
        if skipped := result["skipped"]:
            kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in skipped.items())
            lines["Skipped"] = f"{sum(skipped.values()):,} files that are no known image or video: {kinds}"
        print_facts(lines)
    if result["errors"]:
        raise InputError(result["errors"][0] + " All else was done." * bool(count))
