"""The report as Markdown tables."""

import re

from rich.console import Console

from nasyolo.report.columns import text_rows
from nasyolo.report.findings import findings
from nasyolo.report.sheet import heading, sheet
from nasyolo.study import Study


def render(study: Study, console: Console) -> None:
    content = sheet(study)
    parts = ["\n".join(f"- {label}: {_escape(value)}" for label, value in (findings(study) | heading(study)).items())]
    for section in content.sections:
        if section.title:
            parts.append(f"**{section.title}.** {_escape(section.caption)}")
        titles, *rows = text_rows(section.columns, _escape)
        rule = ["---:" if column.numeric else "---" for column in section.columns]
        parts.append("\n".join(f"| {' | '.join(cells)} |" for cells in (titles, rule, *rows)))
    print("\n\n".join([*parts, *map(_escape, content.notes)]), file=console.file)


def _escape(text: str) -> str:
    # A bracket makes a link only with a parenthesis or another bracket after it.
    return re.sub(r"([\\`*_<>|&~$]|\](?=[(\[]))", r"\\\1", " ".join(text.split()))
