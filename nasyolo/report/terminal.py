"""The two reports for a terminal: one screen that starts with the answer, and all the details."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from rich.console import Console, Group
from rich.text import Text

from nasyolo.inference.metrics import TITLES
from nasyolo.report.columns import facts, fitted
from nasyolo.report.findings import method, next_command, overview, ranked_rows, study_command, trial_changes, warnings
from nasyolo.report.plot import MARKS, plot, role
from nasyolo.report.sections import Cells, Section, all_trials, score_sections, sections
from nasyolo.study import Study, Trial
from nasyolo.study.records import UserModel

SCREEN_LINES, MAX_ROWS = 40, 20


def render_short(study: Study, console: Console) -> None:
    commands = next_command(study) | {"More": study_command(study, "report", "--format", "details")}
    opening = _print_opening(study, console, omit=("Study", "Trials") if ranked_rows(study) else ())
    room, body = SCREEN_LINES - opening - len(commands) - 1, Group()
    for body in _short_bodies(study, console.width):
        if len(console.render_lines(body)) <= room:
            break
    console.print(body)
    _print_commands(commands, console)


def render_details(study: Study, console: Console) -> None:
    _print_opening(study, console)
    for section in sections(study, _short_name) + all_trials(study, _short_name):
        console.print(_table(study, section, console.width))
    if study.best:
        changes = {_label(study, trial): "\n".join(trial_changes(trial)) for trial in study.trials}
        console.print("", facts({label: text for label, text in changes.items() if text}))
        console.print(plot(study, console.width, height=12))
    console.print("", facts(method(study)))
    _print_commands(next_command(study), console)


def _print_opening(study: Study, console: Console, omit: Collection[str] = ()) -> int:
    """Print the answer, its reasons and the cautions. Return the number of lines."""
    lines = {label: text for label, text in overview(study).items() if label not in omit}
    # A user with a model of their own should need no other line.
    command = [f"{label}: {command}" for label, command in next_command(study).items() if study.answer]
    console.print(lines.pop("Result"), *command, style="bold", soft_wrap=True)
    found = warnings(study)
    lines |= {f"Caution {number}" if len(found) > 1 else "Caution": text for number, text in enumerate(found, 1)}
    console.print(grid := facts(lines))
    return 1 + len(console.render_lines(grid))


def _print_commands(commands: dict[str, str], console: Console) -> None:
    console.print("", *(f"{label}: {command}" for label, command in commands.items()), sep="\n", soft_wrap=True)


def _short_bodies(study: Study, width: int) -> Iterator[Group]:
    """Yield the table of the best model with fewer and fewer rows, first with the plot and then without it."""
    ranked, tables = [row.number for row in ranked_rows(study)], score_sections(study, _short_name)
    if not ranked or not tables:
        return
    section = next(table for table in tables if ranked[0] in table.rows)
    total = len({number for table in tables for number in table.rows if number >= 0})
    baseline = study.baseline_row or study.baseline
    order = dict.fromkeys([ranked[0], baseline.number if baseline else ranked[0], *ranked, *section.rows])
    numbers = [number for number in order if number in section.rows and number >= 0]
    omit = {"p95", "whole", "params", "MB", "GFLOPs", "FPS", *TITLES.values()} - {study.metric_title}
    if study.is_ablation:
        omit.remove("FPS")  # it has no column of milliseconds
    for picture in ([plot(study, width, height=6)] if study.best else [], []):
        for count in range(MAX_ROWS, 1, -1):
            rows = {number: cells for number, cells in section.rows.items() if number in numbers[:count] or number < 0}
            table = _table(study, replace(section, explanation="", rows=rows), width, omit)
            more = total - len(numbers[:count])
            yield Group(table, *[f"... and {more} more"] * (more > 0), *picture)


def _table(study: Study, section: Section, width: int, omit: Collection[str] = ()) -> Group:
    caption = Text.assemble((f"{section.title}. " if section.title else "", "bold"), section.text)
    columns = [column for column in section.columns if column.title not in omit]
    styles = [dict(MARKS.values())[row["trial"][0]] for row in section.rows.values() if "trial" in row]
    first, *others = fitted(columns, width, styles)
    return Group("", *filter(None, [caption]), first, *(Group("", table) for table in others))


def _short_name(study: Study, model: Trial | UserModel) -> Cells:
    form = model.architecture
    name = form.model + " +" * (isinstance(model, Trial) and not model.is_stock)
    return {"trial": _label(study, model), "model": name, "px": str(form.imgsz), "in": form.precision or ""}


def _label(study: Study, model: Trial | UserModel) -> str:
    return f"{MARKS[role(study, model)][0]} {model.number if isinstance(model, Trial) else 'yours'}"
