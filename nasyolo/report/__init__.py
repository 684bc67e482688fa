"""Prints a study as a report. Nothing here imports torch, so a report starts at once."""

from pkgutil import resolve_name

from rich.console import Console

from nasyolo.study import Study

# To add a format, write a function `render(study, console)` and list it here.
FORMATS = {
    "table": "nasyolo.report.terminal:render_short",
    "details": "nasyolo.report.terminal:render_details",
    "json": "nasyolo.report.as_json:render",
    "csv": "nasyolo.report.as_csv:render",
    "html": "nasyolo.report.html:render",
    "markdown": "nasyolo.report.markdown:render",
    "latex": "nasyolo.report.latex:render",
}


def render(format_name: str, study: Study, console: Console) -> None:
    resolve_name(FORMATS[format_name])(study, console)
