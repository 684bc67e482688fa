"""The report for a terminal."""

import shlex
from contextlib import suppress

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nasyolo.cost import TIE
from nasyolo.errors import InputError
from nasyolo.files import shown
from nasyolo.report.facts import facts
from nasyolo.report.plot import MARKS, plot, role
from nasyolo.space.words import changes, headline
from nasyolo.study import Study, Trial
from nasyolo.study.locate import latest_study


def render(study: Study, console: Console) -> None:
    console.print(facts(_heading(study)))
    if study.best is None:
        console.print("\nNo trial within the budget has finished yet. Repeat the search's command to resume it.")
        return
    stock = [trial for trial in study.in_state("complete") if trial.architecture.is_stock]
    listed = {trial.number: trial for trial in (*study.front, *stock)}
    rows = sorted(listed.values(), key=lambda trial: (-trial.cost.latency_ms, -trial.map))
    console.print(_scores(study, rows))
    if changed := {f"{_label(study, t)}": "\n".join(_words(t)) for t in rows if _words(t)}:
        console.print(facts(changed), "")
    console.print(plot(study, console.width), no_wrap=True, overflow="crop")
    console.print()
    console.print(facts(_conclusion(study, study.best)))
    console.print(Text.assemble("\nNext: ", (_next_command(study), "bold")), soft_wrap=True)


def _heading(study: Study) -> dict[str, str]:
    settings, complete = study.settings, study.in_state("complete")
    stock = sum(trial.architecture.is_stock for trial in complete)
    counts = {
        "candidates trained": len(complete) - stock,
        "stock": stock,
        "over the budget": len(study.in_state("over_budget")),
        "failed": len(study.in_state("failed")),
        "still to train": len(study.in_state("pending")),
    }
    data = "DEMO on generated shapes, which says nothing of your data" if settings.demo else settings.data_name
    return {
        "Study": shown(study.folder),
        "Data": f"{data}; {'from pretrained weights' if settings.weights else 'from scratch'}",
        "Budget": f"{settings.budget_ms:g} ms on {settings.target}",
        "Trials": ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "none yet",
    }


def _label(study: Study, trial: Trial) -> str:
    return f"{MARKS[role(study, trial)][0]} {trial.number}"


def _words(trial: Trial) -> list[str]:
    return [f"variant {trial.variant}"] * bool(trial.variant) + changes(trial.architecture)


def _scores(study: Study, rows: list[Trial]) -> Table:
    table = Table("trial", "model", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in ("px", "mAP", "vs stock", "ms", "p95", "params", "GFLOPs"):
        table.add_column(name, justify="right", no_wrap=True)
    for trial in rows:
        architecture, cost, baseline = trial.architecture, trial.cost, study.baseline
        table.add_row(
            _label(study, trial),
            f"{architecture.model} {'stock' if architecture.is_stock else 'changed'}",
            str(architecture.imgsz),
            f"{trial.map:.1f}",
            "" if baseline is None else "baseline" if trial is baseline else f"{trial.map - baseline.map:+.1f}",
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
        verdict += " No candidate beat the stock model."
    elif baseline and not study.fits(baseline.cost):
        verdict += f" No stock model fits; trial {baseline.number} is shown for reference."
    elif baseline:
        slower = best.cost.latency_ms / baseline.cost.latency_ms - 1
        pace = (
            "the same latency" if abs(slower) < TIE else f"{abs(slower):.0%} {'more' if slower > 0 else 'less'} latency"
        )
        verdict += f" It is {best.map - baseline.map:.1f} mAP above stock, at {pace}."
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
    return f"nasyolo train best --study {shlex.quote(shown(study.folder))}"
