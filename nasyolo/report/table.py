"""The report for a terminal."""

import os
import shlex
import subprocess
from contextlib import suppress

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nasyolo.cost import TIE
from nasyolo.errors import InputError
from nasyolo.files import shown
from nasyolo.report.columns import fitted
from nasyolo.report.facts import facts
from nasyolo.report.plot import MARKS, plot, role
from nasyolo.report.sheet import heading, sheet
from nasyolo.space.words import changes, headline
from nasyolo.study import Study, Trial
from nasyolo.study.locate import latest_study
from nasyolo.study.metric import title


def render(study: Study, console: Console) -> None:
    console.print(facts(heading(study)))
    (_ablation if study.is_ablation else _search)(study, console)


def _ablation(study: Study, console: Console) -> None:
    content = sheet(study)
    for part in (*(table for columns in content.tables for table in fitted(columns, console.width)), *content.notes):
        console.print()
        console.print(part)


def _search(study: Study, console: Console) -> None:
    if study.best is None:
        console.print("\nNo trial within the budget has finished yet. Repeat the search's command to resume it.")
        return
    rows = study.front_and_stock
    console.print(_scores(study, rows))
    if changed := {_label(study, t): "\n".join(_words(t)) for t in rows if _words(t)}:
        console.print(facts(changed), "")
    console.print(plot(study, console.width), no_wrap=True, overflow="crop")
    console.print()
    console.print(facts(_conclusion(study, study.best)))
    console.print(Text.assemble("\nNext: ", (_next_command(study), "bold")), soft_wrap=True)


def _label(study: Study, trial: Trial) -> str:
    return f"{MARKS[role(study, trial)][0]} {trial.number}"


def _words(trial: Trial) -> list[str]:
    return [f"variant {trial.variant}"] * bool(trial.variant) + changes(trial.architecture)


def _scores(study: Study, rows: list[Trial]) -> Table:
    table = Table("trial", "model", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in ("px", title(study.settings.metric), "vs stock", "ms", "p95", "params", "GFLOPs"):
        table.add_column(Text(name), justify="right", no_wrap=True)
    for trial in rows:
        architecture, cost, baseline = trial.architecture, trial.cost, study.baseline
        table.add_row(
            _label(study, trial),
            architecture.model + ("" if architecture.is_stock else " +"),
            str(architecture.imgsz),
            f"{study.score(trial):.1f}",
            ""
            if baseline is None
            else "baseline"
            if trial is baseline
            else f"{study.score(trial) - study.score(baseline):+.1f}",
            f"{cost.latency_ms:.2f}" if study.fits(cost) else Text(f"{cost.latency_ms:.2f} over", "red"),
            f"{cost.latency_p95_ms:.2f}",
            f"{cost.params / 1e6:.2f} M",
            f"{cost.gflops:.2f}",
            style=MARKS[role(study, trial)][1],
        )
    return table


def _conclusion(study: Study, best: Trial) -> dict[str, str]:
    baseline = study.baseline
    verdict = f"Trial {best.number}, {headline(best.architecture)}: the top score within the budget."
    if best.architecture.is_stock:
        tried = any(not trial.architecture.is_stock for trial in study.in_state("complete"))
        verdict += " No candidate beat the stock model." if tried else " No candidate has been trained."
    elif baseline and not study.fits(baseline.cost):
        verdict += f" No stock model fits; trial {baseline.number} is shown for reference."
    elif baseline:
        slower = best.cost.latency_ms / baseline.cost.latency_ms - 1
        pace = (
            "the same latency" if abs(slower) < TIE else f"{abs(slower):.0%} {'more' if slower > 0 else 'less'} latency"
        )
        gain = round(study.score(best) - study.score(baseline), 1)
        lead = f"{gain} {title(study.settings.metric)} above" if gain else "level with"
        verdict += f" It is {lead} {headline(baseline.architecture)}, at {pace}."
    caution = (
        f"Not confirmed: each score is one training of {best.epochs} epochs. Another seed can move it by several points"
    )
    if baseline and not best.architecture.is_stock:
        caution += f", so this lead may be luck. Before you ship, train stock too (trial {baseline.number}) and compare"
    return {"Best": verdict, "Caution": f"{caution}."}


def _next_command(study: Study) -> str:
    with suppress(InputError):
        if latest_study() == study.folder.resolve():
            return "nasyolo train best"
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["nasyolo", "train", "best", "--study", shown(study.folder)])
