"""`nasyolo compare`."""

from pathlib import Path

import click

from nasyolo import api
from nasyolo.cli.console import Display, console, print_facts, print_json
from nasyolo.cli.options import PATH, data_option, device_option, examples, json_option, max_drop_option, timing_options
from nasyolo.latency import TimingOptions
from nasyolo.report.columns import fitted
from nasyolo.report.comparison import class_columns, details, headline


@click.command(
    epilog=examples("compare best.pt models/pets", "compare old.onnx new.onnx --data pets/ --html page.html")
)
@click.argument("a", type=PATH)
@click.argument("b", type=PATH)
@data_option
@click.option("--split", type=click.Choice(["train", "val", "test"]), help="[default: test, or else val]")
@max_drop_option
@click.option("--html", type=PATH, metavar="FILE", help="Also write a page with the images on which they differ most.")
@device_option
@json_option
@timing_options
def compare(
    a: Path,
    b: Path,
    data: Path | None,
    split: str | None,
    max_drop: float | None,
    html: Path | None,
    device: str | None,
    as_json: bool,
    timing: TimingOptions,
) -> None:
    """Tell whether model B is faster than model A, and whether it loses accuracy.

    Each is a model folder, an ONNX file, an OpenVINO folder or an Ultralytics .pt.
    """
    with Display() as display:
        result = api.compare(
            a, b, data=data, split=split, max_drop=max_drop, html=html, device=device, timing=timing, observer=display
        )
    if as_json:
        print_json(result)
        return
    (out := console()).print(headline(result), style="bold", soft_wrap=True)
    print_facts(details(result) | ({"Page": str(html)} if html else {}))
    out.print("", *fitted(class_columns(result), out.width), sep="\n")
