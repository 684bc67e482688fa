"""Plots the score against the latency in a terminal."""

import math

from rich.console import Console
from rich.text import Text

from nasyolo.study import Study, Trial
from nasyolo.study.records import UserModel

MARGIN, MAX_WIDTH = 7, 80
# A later mark is drawn over an earlier one.
MARKS = {
    "candidate": ("·", ""),
    "stock": ("□", "yellow"),
    "front": ("●", "cyan"),
    "finalist": ("◆", "magenta"),
    "confirmed stock": ("■", "yellow"),
    "yours changed": ("△", "blue"),
    "yours": ("▲", "bold blue"),
    "best": ("★", "bold green"),
}


def role(study: Study, trial: Trial | UserModel) -> str:
    if trial is (study.answer.model if study.answer else study.best):
        return "best"
    if isinstance(trial, UserModel):
        return "yours changed" if trial.changed else "yours"
    if study.is_confirmed(trial):
        return "confirmed stock" if trial.is_stock else "finalist"
    return "stock" if trial.is_stock else "front" if trial in study.front else "candidate"


def plot(study: Study, width: int, height: int) -> Text:
    trials: list[Trial | UserModel] = [*study.compared, *study.user_models]
    budget = study.budget_ms
    columns = max(30, min(width, MAX_WIDTH)) - MARGIN - 1
    xs = ticks([budget, *(trial.cost.latency_ms for trial in trials)], 6)
    ys = ticks([study.score(trial) for trial in trials], height // 3)
    rows = height // (len(ys) - 1) * (len(ys) - 1) + 1

    def column(ms: float) -> int:
        return round((ms - xs[0]) / (xs[-1] - xs[0]) * (columns - 1))

    def row(score: float) -> int:
        return round((ys[-1] - score) / (ys[-1] - ys[0]) * (rows - 1))

    cells = {(line, column(budget)): ("┊", "red") for line in range(rows)}
    for name, mark in MARKS.items():
        cells |= {(row(study.score(t)), column(t.cost.latency_ms)): mark for t in trials if role(study, t) == name}

    labels = {row(tick): f"{tick:g} ┤" for tick in ys}
    lines = [Text(study.metric_title.rjust(MARGIN - 2), "dim")]
    if study.confirmation.rows and any(study.row(t).trials[0].epochs < study.finals.epochs for t in study.compared):
        lines[0].append("  (confirmed models trained longer: compare them only with each other)")
    for line in range(rows):
        drawn = (cells.get((line, at), " ") for at in range(columns))
        lines.append(Text.assemble((f"{labels.get(line, '│'):>{MARGIN}}", "dim"), *drawn))
        lines[-1].rstrip()
    marked = {column(tick) for tick in xs}
    lines.append(Text("└".rjust(MARGIN) + "".join("┬" if at in marked else "─" for at in range(columns)), "dim"))
    axis = "ms".rjust(MARGIN - 3)
    for tick in xs:
        label = f"{tick:g}"
        axis = f"{axis} ".ljust(min(MARGIN + column(tick) - len(label) // 2, MARGIN + columns - len(label))) + label
    roles = {role(study, trial) for trial in trials}
    legend = (part for name, mark in reversed(MARKS.items()) if name in roles for part in (mark, f" {name}  "))
    lines += [
        Text(axis, "dim"),
        *Text.assemble("  ", *legend, ("┊", "red"), " budget").wrap(Console(), MARGIN + columns + 1),
    ]
    return Text("\n", no_wrap=True, overflow="crop").join(lines)


def ticks(values: list[float], steps: int) -> list[float]:
    """Return round numbers that enclose the values in about that many steps."""
    low, high = min(values), max(values)
    rough = max(high - low, 0.04 * high, 0.1) / steps
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * multiple for multiple in (1, 2, 5, 10) if unit * multiple >= rough)
    first = math.floor(low / step)
    return [round(index * step, 6) for index in range(first, max(first + 1, math.ceil(high / step)) + 1)]
