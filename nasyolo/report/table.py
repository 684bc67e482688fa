"""The report for a terminal."""

from collections.abc import Sequence
from functools import partial

from rich.console import Console
from rich.text import Text

from nasyolo.report.columns import Column, fitted
from nasyolo.report.facts import facts
from nasyolo.report.findings import cautions, findings, train_command
from nasyolo.report.plot import MARKS, plot, role
from nasyolo.report.sections import Section, effects_section, score_sections
from nasyolo.report.sheet import heading, sheet
from nasyolo.space.words import changes
from nasyolo.study import Study, Trial
from nasyolo.study.study import STANDINGS


def render(study: Study, console: Console) -> None:
    console.print(facts(findings(study) | heading(study)))
    (_ablation if study.is_ablation else _search)(study, console)


def _ablation(study: Study, console: Console) -> None:
    content = sheet(study)
    for section in content.sections:
        _print(study, section, console)
    for note in content.notes:
        console.print("", note, sep="\n")


def _search(study: Study, console: Console) -> None:
    if study.best is None:
        resume = " Repeat the search's command to resume it." * (study.status != "running")
        console.print(f"\nNo trial within the budget has finished yet.{resume}")
        return
    sections = score_sections(study, partial(_naming, study))
    for section in sections:
        _print(study, section, console)
    listed = [trial for section in sections for trial in section.trials]
    if changed := {_label(study, trial): "\n".join(_words(trial)) for trial in listed if _words(trial)}:
        console.print("", facts(changed))
    console.print()
    console.print(plot(study, console.width), no_wrap=True, overflow="crop")
    if mattered := effects_section(study):
        _print(study, mattered, console)
    for caution in cautions(study):
        console.print("", facts({"Caution": caution}))
    so_far = " so far" * (study.status != "finished")
    console.print(f"\nBest{so_far} is trial {study.best.number}: {STANDINGS[study.basis]}.")
    if so_far:
        return
    console.print(Text.assemble("Next: ", (train_command(study, "best"), "bold")), soft_wrap=True)


def _print(study: Study, section: Section, console: Console) -> None:
    if section.title:
        console.print()
        console.print(Text.assemble((f"{section.title}. ", "bold"), section.caption))
    for table in fitted(section.columns, console.width, [MARKS[role(study, trial)][1] for trial in section.trials]):
        console.print("", table)


def _naming(study: Study, trials: Sequence[Trial]) -> list[Column]:
    models = [trial.architecture.model + " +" * (not trial.is_stock) for trial in trials]
    return [
        Column("trial", [_label(study, trial) for trial in trials], numeric=False),
        Column("model", models, numeric=False),
        Column("px", [str(trial.architecture.imgsz) for trial in trials]),
    ]


def _label(study: Study, trial: Trial) -> str:
    return f"{MARKS[role(study, trial)][0]} {trial.number}"


def _words(trial: Trial) -> list[str]:
    named = trial.variant and f"variant {trial.variant}"
    return list(filter(None, (named, str(trial.architecture.shape), *changes(trial.architecture))))
