"""The report as one HTML page that works offline."""

from collections.abc import Iterator

from rich.console import Console

from nasyolo.report.findings import method, next_command, overview, warnings
from nasyolo.report.html.channels import channel_bars
from nasyolo.report.html.diagram import diagram
from nasyolo.report.html.front import front
from nasyolo.report.html.markup import Markup, tag
from nasyolo.report.html.page import facts, page, table
from nasyolo.report.sections import Section, all_trials, sections
from nasyolo.study import Study


def render(study: Study, console: Console) -> None:
    print(page(f"nasyolo: {study.folder.resolve().name}", _parts(study)), file=console.file)


def _parts(study: Study) -> Iterator[Markup]:
    yield facts(overview(study) | next_command(study))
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
    yield from (tag("h2", "Method"), facts(method(study)), tag("p", "Click a column's title to sort its table."))


def _section(section: Section) -> Markup:
    return tag("section", section.title and tag("h2", section.title), tag("p", section.text), table(section.columns))
