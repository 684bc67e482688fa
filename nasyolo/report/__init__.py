"""Renders a study. Nothing here imports torch, so a report starts at once."""

from collections.abc import Callable

from rich.console import Console

from nasyolo.report import as_csv, as_json, html, latex, markdown, table
from nasyolo.study import Study

FORMATS: dict[str, Callable[[Study, Console], None]] = {
    "table": table.render,
    "json": as_json.render,
    "csv": as_csv.render,
    "html": html.render,
    "markdown": markdown.render,
    "latex": latex.render,
}
