"""A study as a table of plain text, which the terminal, Markdown and LaTeX each set in their own way."""

from collections.abc import Sequence
from dataclasses import dataclass

from nasyolo.inference.metrics import CLASS, RECALL_TITLES, TITLES, every_score, title
from nasyolo.report.columns import NOTHING, Column, signed
from nasyolo.report.factors import factor_columns
from nasyolo.report.findings import cautions
from nasyolo.report.sections import Section, cost_columns, effects_section, score_sections
from nasyolo.study import Study, Trial
from nasyolo.study.intervals import CONFIDENCE, Estimate
from nasyolo.utils.files import shown


@dataclass(frozen=True)
class Sheet:
    sections: list[Section]
    notes: list[str]


def heading(study: Study) -> dict[str, str]:
    settings, complete = study.settings, study.scored
    stock = 0 if study.is_ablation else sum(trial.is_stock for trial in complete)
    counts = {
        "trained" if study.is_ablation else f"candidate{'s' * (len(complete) - stock != 1)} trained": len(complete)
        - stock,
        "of them stopped early": sum(not trial.is_stock for trial in study.in_state("stopped")),
        "stock": stock,
        "over the budget": len(study.in_state("over_budget")),
        "failed": len(study.in_state("failed")),
        "still to train": len(study.in_state("pending")),
    }
    data = "DEMO on generated shapes, which says nothing of your data" if settings.demo else settings.data_name
    timing = (
        {"Timed on": str(settings.target)}
        if study.is_ablation
        else {"Budget": f"{settings.budget_ms:g} ms on {settings.target}"}
    )
    return {
        "Study": shown(study.folder),
        "Data": f"{data}; {'from pretrained weights' if settings.weights else 'from scratch'}",
        **timing,
        "Trials": ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "none yet",
    }


def sheet(study: Study) -> Sheet:
    return _of_ablation(study) if study.is_ablation else _of_search(study)


def _of_search(study: Study) -> Sheet:
    def naming(trials: Sequence[Trial]) -> list[Column]:
        return [
            Column("trial", [f"{trial.number}{' (best)' * (trial is study.best)}" for trial in trials], numeric=False),
            Column("architecture", [trial.description for trial in trials], numeric=False),
        ]

    return Sheet([*score_sections(study, naming), *filter(None, [effects_section(study)])], cautions(study))


def _of_ablation(study: Study) -> Sheet:
    rows, metric, baseline = study.rows, study.settings.metric, study.baseline_row
    if baseline is None:
        return Sheet([], [])
    complete = study.in_state("complete")
    defined = every_score(complete[0].metrics or {}) if complete else {}

    def means(names: list[str]) -> list[Column]:
        estimates = {name: [row.estimate(name) for row in rows] for name in names if name in defined and name != metric}
        return [
            Column(title(name), [f"{e.mean:.1f}" if e else NOTHING for e in own]) for name, own in estimates.items()
        ]

    key = Column("row", [str(row.number) for row in rows])
    seeds = [len(row.by_seed(metric)) for row in rows]
    main = [
        key,
        *(Column(name, cells, numeric=False) for name, cells in factor_columns(rows).items()),
        Column(title(metric), [_spread(row.estimate(metric)) for row in rows]),
        Column(
            "difference", ["baseline" if row is baseline else _gain(row.gain_over(baseline, metric)) for row in rows]
        ),
        *([Column("seeds", list(map(str, seeds)))] if len(set(seeds)) > 1 else []),
        *means(list(TITLES)),
        *cost_columns([row.cost for row in rows]),
    ]
    details = means([*RECALL_TITLES, *(name for name in defined if name.startswith(CLASS))])
    epochs = " or ".join(map(str, sorted({trial.epochs for trial in complete}))) or "all its"
    notes = [
        f"{title(metric)} is the mean ± deviation over {max(seeds)} seed{'s' * (max(seeds) != 1)} of {epochs} epochs, "
        f"on the validation split. The difference from row {baseline.number} is paired by seed, with its "
        f"{CONFIDENCE:.0%} interval; one that holds 0 may be noise. "
        "Intervals cover seeds only, and do not allow for the number of rows. "
        "AR is recall; s, m and l are object sizes. Costs are of the folded network at batch 1.",
        *(
            f"Row {r.number}, seed {t.seed} failed: {t.error}"
            for r in rows
            for t in r.trials
            if t.state == "failed" and t.seed not in r.by_seed(metric)
        ),
    ]
    tables = [main, [key, *details]] if details else [main]
    return Sheet([Section("", "", columns) for columns in tables], notes + cautions(study))


def _spread(estimate: Estimate | None) -> str:
    if estimate is None:
        return NOTHING
    return f"{estimate.mean:.1f}" + ("" if estimate.deviation is None else f" ± {estimate.deviation:.1f}")


def _gain(estimate: Estimate | None) -> str:
    return signed(estimate.mean, estimate.interval) if estimate else NOTHING
