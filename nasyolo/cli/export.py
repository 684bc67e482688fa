"""`nasyolo export`."""

from pathlib import Path

import click

from nasyolo.cli.console import Display, print_facts, print_json
from nasyolo.cli.options import PATH, data_option, examples, imgsz_option, json_option
from nasyolo.commands import EXPORT_FORMATS
from nasyolo.space import Size
from nasyolo.space.architecture import PRECISIONS
from nasyolo.study.records import MARGIN


@click.command(
    epilog=examples("export models/pets --format ultralytics", "export best.pt --precision int8 --data pets/")
)
@click.argument("model", type=PATH)
@click.option("--format", "format_name", type=click.Choice(EXPORT_FORMATS), default="onnx", show_default=True)
@click.option("--precision", type=click.Choice(PRECISIONS), default="fp32", show_default=True)
@click.option("--dynamic-batch", is_flag=True, help="Take any number of images at once.")
@click.option("--out", type=PATH, metavar="PATH", help="Where to write it. [default: beside the weights]")
@imgsz_option
@data_option
@json_option
def export(
    model: Path,
    format_name: str,
    precision: str,
    dynamic_batch: bool,
    out: Path | None,
    imgsz: Size | None,
    data: Path | None,
    as_json: bool,
) -> None:
    """Export a model folder or a .pt, check the result against the torch model, and give its score and latency.

    int8 is calibrated on training images. The data is the model's own unless you give another.
    """
    from nasyolo.commands import export

    with Display() as display:
        result = export.export(model, display, format_name, precision, dynamic_batch, data=data, out=out, size=imgsz)
    if as_json:
        print_json(result)
        return
    lines = {"File": result["file"], "Output": f"within {result['difference']:.1e} of the torch model's"}
    if result["images"]:
        lines["mAP"] = f"{result['map']:.1f} on {result['images']:,} images; {result['torch_map']:.1f} in torch"
        if (loss := result["torch_map"] - result["map"]) > MARGIN:
            lines["Caution"] = f"{result['precision']} costs this model {loss:.1f} points."
    print_facts(lines | {"Latency": f"{result['latency_ms']:.2f} ms on {result['timed_on']}"})
