"""A study as a table of plain text, which the terminal, Markdown and LaTeX each set in their own way."""

from collections.abc import Callable
from dataclasses import dataclass

from nasyolo.cost import Cost
from nasyolo.files import shown
from nasyolo.report.factors import factor_columns
from nasyolo.space.words import describe
from nasyolo.study import Study
from nasyolo.study.metric import CLASS, RECALL_TITLES, TITLES, every_score, title
from nasyolo.study.rows import CONFIDENCE, Estimate

NOTHING = "-"


@dataclass(frozen=True)
class Column:
    title: str
    cells: list[str]
    numeric: bool = True


@dataclass(frozen=True)
class Sheet:
    tables: list[list[Column]]  # each begins with the same key column
    notes: list[str]


def text_rows(columns: list[Column], escape: Callable[[str], str]) -> list[list[str]]:
    """The titles, and then each row."""
    return [list(map(escape, row)) for row in zip(*((each.title, *each.cells) for each in columns), strict=True)]


def heading(study: Study) -> dict[str, str]:
    settings, complete = study.settings, study.in_state("complete")
    stock = 0 if study.is_ablation else sum(trial.architecture.is_stock for trial in complete)
    counts = {
        "trained" if study.is_ablation else "candidates trained": len(complete) - stock,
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
    trials = study.front_and_stock
    columns = [
        Column("trial", [f"{trial.number}{' (best)' * (trial is study.best)}" for trial in trials], numeric=False),
        Column("architecture", [describe(trial.architecture) for trial in trials], numeric=False),
        Column(title(study.settings.metric), [f"{study.score(trial):.1f}" for trial in trials]),
        Column("epochs", [str(trial.epochs) for trial in trials]),
        Column("ms", [f"{t.cost.latency_ms:.2f}{' (over)' * (not study.fits(t.cost))}" for t in trials]),
        *_costs([trial.cost for trial in trials]),
    ]
    return Sheet([columns], ["Best is the top score within the budget, and is not confirmed: each score is one seed."])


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
        *_costs([row.cost for row in rows]),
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
    return Sheet([main, [key, *details]] if details else [main], notes)


def _spread(estimate: Estimate | None) -> str:
    if estimate is None:
        return NOTHING
    return f"{estimate.mean:.1f}" + ("" if estimate.deviation is None else f" ± {estimate.deviation:.1f}")


def _gain(estimate: Estimate | None) -> str:
    if estimate is None:
        return NOTHING
    interval = estimate.interval
    return f"{estimate.mean:+.1f}" + (f" [{interval[0]:+.1f}, {interval[1]:+.1f}]" if interval else "")


def _costs(costs: list[Cost]) -> list[Column]:
    return [
        Column("params", [f"{cost.params / 1e6:.2f} M" for cost in costs]),
        Column("GFLOPs", [f"{cost.gflops:.3g}" for cost in costs]),
        Column("FPS", [f"{cost.fps:.{0 if cost.fps >= 100 else 1}f}" for cost in costs]),
    ]
