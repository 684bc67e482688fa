"""The report as Markdown tables."""

import re

from rich.console import Console

from nasyolo.report.sheet import heading, sheet, text_rows
from nasyolo.study import Study


def render(study: Study, console: Console) -> None:
    content = sheet(study)
    parts = ["\n".join(f"- {label}: {_escape(value)}" for label, value in heading(study).items())]
    for columns in content.tables:
        titles, *rows = text_rows(columns, _escape)
        rule = ["---:" if column.numeric else "---" for column in columns]
        parts.append("\n".join(f"| {' | '.join(cells)} |" for cells in (titles, rule, *rows)))
    print("\n\n".join([*parts, *map(_escape, content.notes)]), file=console.file)


def _escape(text: str) -> str:
    # A bracket makes a link only with a parenthesis or another bracket after it.
    return re.sub(r"([\\`*_<>|&~$]|\](?=[(\[]))", r"\\\1", " ".join(text.split()))
