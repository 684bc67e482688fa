"""The report as one HTML page that works offline."""

import base64
import hashlib
from collections.abc import Iterator, Mapping
from importlib.resources import files

from rich.console import Console

from nasyolo.report.columns import sort_value, text_rows
from nasyolo.report.findings import method, next_command, overview, warnings
from nasyolo.report.html.channels import channel_bars
from nasyolo.report.html.diagram import diagram
from nasyolo.report.html.front import front
from nasyolo.report.html.markup import Markup, tag
from nasyolo.report.sections import Section, all_trials, sections
from nasyolo.study import Study


def render(study: Study, console: Console) -> None:
    style, script = (Markup(files(__name__).joinpath(name).read_text("utf-8")) for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    name = f"nasyolo: {study.folder.resolve().name}"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("link", rel="icon", href="data:,"),
        tag("title", name),
        tag("style", style),
    )
    body = tag("body", tag("h1", name), *_parts(study), tag("div", id="tip", role="tooltip"), tag("script", script))
    page = f"<!doctype html>\n{tag('html', head, body, lang='en')}"
    # ASCII is safe whatever encoding the shell uses to redirect it.
    print(page.encode("ascii", "xmlcharrefreplace").decode(), file=console.file)


def _parts(study: Study) -> Iterator[Markup]:
    yield _facts(overview(study) | next_command(study))
    yield from (tag("p", text, class_="caution") for text in warnings(study))
    if study.best:
        yield from (tag("h2", "Pareto front"), front(study))
    yield from map(_section, sections(study))
    finalists = (trial for trial in study.trials if study.is_confirmed(trial) or trial is study.best)
    if changed := [trial for trial in finalists if not trial.architecture.is_stock]:
        yield tag("h2", "Blocks of the finalists")
        for trial in sorted(changed, key=study.score, reverse=True):
            yield diagram(trial)
            if trial.architecture.shape.channels:
                yield channel_bars(trial.architecture)
    yield from map(_section, all_trials(study))
    yield from (tag("h2", "Method"), _facts(method(study)), tag("p", "Click a column's title to sort its table."))


def _facts(lines: Mapping[str, str]) -> Markup:
    return tag("dl", *(Markup(tag("dt", label) + tag("dd", text)) for label, text in lines.items()))


def _section(section: Section) -> Markup:
    styles = ["number" if column.numeric else None for column in section.columns]
    titles, *rows = (zip(cells, styles, strict=True) for cells in text_rows(section.columns))
    head = tag("tr", *(tag("th", tag("button", name), class_=style) for name, style in titles))
    body = (
        tag("tr", *(tag("td", cell, class_=style, data_value=sort_value(cell)) for cell, style in row)) for row in rows
    )
    table = tag("div", tag("table", tag("thead", head), tag("tbody", *body)), class_="scroll")
    return tag("section", section.title and tag("h2", section.title), tag("p", section.text), table)
