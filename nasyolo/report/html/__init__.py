"""The report as one page that needs no network."""

import base64
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files

from rich.console import Console

from nasyolo.inference.metrics import title
from nasyolo.report.columns import NOTHING, Column
from nasyolo.report.findings import findings, train_command
from nasyolo.report.html.diagram import diagram
from nasyolo.report.html.front import front
from nasyolo.report.html.markup import Markup, tag
from nasyolo.report.method import method
from nasyolo.report.sections import Section, cost_columns
from nasyolo.report.sheet import heading, sheet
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
    # As ASCII, so that it survives whatever encoding a shell's redirection has.
    print(page.encode("ascii", "xmlcharrefreplace").decode(), file=console.file)


def _parts(study: Study) -> Iterator[Markup]:
    content = sheet(study)
    following = {"Next": train_command(study, "best")} if study.best and study.status == "finished" else {}
    yield _facts(findings(study) | heading(study) | following)
    yield from (tag("p", note, class_=None if study.is_ablation else "caution") for note in content.notes)
    if study.best:
        yield tag("h2", "The front")
        yield front(study)
    for section in content.sections:
        yield _section(section)
    if study.best:
        finalists = (trial for trial in study.trials if study.is_confirmed(trial) or trial is study.best)
        if changed := [trial for trial in finalists if not trial.architecture.is_stock]:
            yield tag("h2", "Where the finalists' blocks sit")
            yield from map(diagram, sorted(changed, key=lambda trial: -study.score(trial)))
    if study.trials and not study.is_ablation:
        yield _section(_all_trials(study))
    yield tag("h2", "How it was measured")
    yield _facts(method(study))


def _facts(lines: Mapping[str, str]) -> Markup:
    return tag(
        "dl", *(tag(kind, text) for pair in lines.items() for kind, text in zip(("dt", "dd"), pair, strict=True))
    )


def _all_trials(study: Study) -> Section:
    trials = study.trials
    scored = [trial if trial.is_scored else None for trial in trials]
    states = ["confirmed" if study.is_confirmed(trial) else trial.state.replace("_", " ") for trial in trials]
    columns = [
        Column("trial", [str(trial.number) for trial in trials]),
        Column("architecture", [trial.description for trial in trials], numeric=False),
        Column("state", [f"{s}: {t.error}" if t.error else s for s, t in zip(states, trials, strict=True)], False),
        Column(title(study.settings.metric), [f"{study.score(t):.1f}" if t else NOTHING for t in scored]),
        Column("epochs", [f"{study.row(t).trials[0].epochs:g}" if t else NOTHING for t in scored]),
        Column("ms", [f"{trial.cost.latency_ms:.2f}" for trial in trials]),
        *cost_columns([trial.cost for trial in trials]),
    ]
    return Section("All trials", "Compare scores only at equal epochs. Click a heading to sort.", columns)


def _section(section: Section) -> Markup:
    opening = [tag("h2", section.title), tag("p", section.caption)] if section.title else []
    return tag("section", *opening, tag("div", _table(section.columns), class_="scroll"))


def _table(columns: Sequence[Column]) -> Markup:
    kinds = ["number" if column.numeric else None for column in columns]
    titles = (tag("th", tag("button", c.title), class_=kind) for c, kind in zip(columns, kinds, strict=True))
    rows = (
        tag(
            "tr",
            *(tag("td", cell, class_=kind, data_value=_value(cell)) for cell, kind in zip(row, kinds, strict=True)),
        )
        for row in zip(*(column.cells for column in columns), strict=True)
    )
    return tag("table", tag("thead", tag("tr", *titles)), tag("tbody", *rows))


def _value(cell: str) -> str | None:
    """What it sorts by, if that is a number."""
    number = re.match(r"[-+]?\d+(\.\d+)?", cell)
    return "0" if cell == "baseline" else number[0] if number else None
