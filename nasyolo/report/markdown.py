"""The report as Markdown tables."""

import re

from rich.console import Console

from nasyolo.report.columns import text_rows
from nasyolo.report.findings import overview, warnings
from nasyolo.report.sections import sections
from nasyolo.study import Study


def render(study: Study, console: Console) -> None:
    parts = ["\n".join(f"- {label}: {_escape(text)}" for label, text in overview(study).items())]
    for section in sections(study):
        titles, *rows = (map(_escape, cells) for cells in text_rows(section.columns))
        rule = ["---:" if column.numeric else "---" for column in section.columns]
        table = "\n".join(f"| {' | '.join(cells)} |" for cells in (titles, rule, *rows))
        parts += filter(None, (section.title and f"**{section.title}**", table, _escape(section.text)))
    print("\n\n".join([*parts, *map(_escape, warnings(study))]), file=console.file)


def _escape(text: str) -> str:
    # A bracket can make a link only if a parenthesis or another bracket follows it.
    return re.sub(r"([\\`*_<>|&~$]|\](?=[(\[]))", r"\\\1", " ".join(text.split()))
