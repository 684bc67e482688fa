"""The tables of a report as plain text, which every format lays out in its own way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nasyolo.inference.metrics import TITLES, every_score, title
from nasyolo.latency import Cost
from nasyolo.report.columns import NOTHING, Column, signed, sort_value
from nasyolo.report.factors import factor_columns
from nasyolo.report.plot import role
from nasyolo.study import Study, Trial
from nasyolo.study.effects import effects
from nasyolo.study.intervals import CONFIDENCE
from nasyolo.study.records import UserModel
from nasyolo.study.rows import Row

Cells = dict[str, str]  # one row of a table, by column title
Naming = Callable[[Study, Trial | UserModel], Cells]  # returns the cells that name a model

CONFIRMED = (
    f"The {CONFIDENCE:.0%} intervals cover seed noise only, not other images or longer training. Differences are "
    'corrected for the number of models. "whole" is the time with preprocessing and NMS.'
)
NOT_CONFIRMED = "These are the Pareto front and the stock models."


@dataclass(frozen=True)
class Section:
    title: str
    caption: str  # one sentence on what the scores come from
    explanation: str
    rows: dict[int, Cells]  # by trial or row number, where the rows have one. The user's models have negative keys.

    @property
    def text(self) -> str:
        return f"{self.caption} {self.explanation}".strip()

    @property
    def columns(self) -> list[Column]:
        """Return the columns that are not empty. A column is numeric if its cells start with numbers."""
        columns = []
        for name in next(iter(self.rows.values())):
            if any(cells := [row[name] for row in self.rows.values()]):
                columns.append(Column(name, cells, all(cell in ("", NOTHING) or sort_value(cell) for cell in cells)))
        return columns


def _described(study: Study, model: Trial | UserModel) -> Cells:
    label = str(model.number) if isinstance(model, Trial) else "yours"
    return {"trial": label + " (best)" * (role(study, model) == "best"), "architecture": model.description}


def sections(study: Study, naming: Naming = _described) -> list[Section]:
    """Return the tables that Markdown, LaTeX, HTML and the details all show."""
    found = [_user_models(study), *score_sections(study, naming), _effects(study)]
    return [section for section in found if section.rows]


def score_sections(study: Study, naming: Naming) -> list[Section]:
    """Return the confirmed trials and then the rest of the front, or an ablation's rows. A table may be empty."""
    if study.is_ablation:
        return _ablation(study)
    confirmed = sorted((study.trials[number] for number in study.confirmation.rows), key=study.score, reverse=True)
    listed = (*study.front, *(trial for trial in study.compared if trial.architecture.is_stock))
    others = [trial for trial in listed if not study.is_confirmed(trial)]
    others.sort(key=lambda trial: (-trial.cost.latency_ms, -study.score(trial)))
    total, sample = study.settings.images, study.settings.proxy_images
    images = f"all {total:,} training images" if total else "all training images"
    if sample:
        images = f"a class-balanced {sample:,} of the {total:,} training images"
    fresh_seeds = f"Mean of {len(study.finals.seeds)} fresh seeds, each {study.finals.epochs} epochs on {images}."
    confirmed_rows = _trial_rows(study, confirmed, naming, omit={"state", "epochs"})
    other_rows = _trial_rows(study, others, naming, omit={"state", "p95", "whole"})
    return [
        Section("Confirmed", fresh_seeds, CONFIRMED, confirmed_rows),
        Section("Not confirmed", f"One seed, on {images}.", NOT_CONFIRMED, other_rows),
    ]


def all_trials(study: Study, naming: Naming = _described) -> list[Section]:
    """Return the table of all trials. An ablation and an empty search have none."""
    rows = _trial_rows(study, study.trials, naming, omit={"vs stock", "vs yours", "verdict", "p95", "whole"})
    section = Section("All trials", "Compare scores only at equal epochs.", "", rows)
    return [section] if rows and not study.is_ablation else []


def _trial_rows(study: Study, trials: Sequence[Trial], naming: Naming, omit: set[str]) -> dict[int, Cells]:
    """Return the rows of these trials, after those of the user's model."""
    yours = enumerate(_shown(study) if trials else (), 1)
    rows = {-number: naming(study, model) | _user_cells(study, model) for number, model in yours}
    rows |= {trial.number: naming(study, trial) | _trial_cells(study, trial) for trial in trials}
    return {number: {name: cell for name, cell in row.items() if name not in omit} for number, row in rows.items()}


def _shown(study: Study) -> list[UserModel]:
    """Return the user's model, and the best that it can do within the budget with no training."""
    others = [model for model in study.user_models if model is not study.yours and study.fits(model.cost)]
    best = max(others, key=lambda model: (role(study, model) == "best", study.score(model)), default=None)
    return list(filter(None, [study.yours, best])) if study.yours else []


def _trial_cells(study: Study, trial: Trial) -> Cells:
    row = study.row(trial)
    score = row.estimate(study.settings.metric)
    spread = f" ± {score.interval[1] - score.mean:.1f}" if score and score.interval and not study.yours else ""
    state = "confirmed" if study.is_confirmed(trial) else trial.state.replace("_", " ")
    return {
        "state": f"{state}: {trial.error}" if trial.error else state,
        study.metric_title: f"{score.mean:.1f}{spread}" if score else NOTHING,
        "vs yours" if study.yours else "vs stock": _gain(study, trial) if score else "",
        "verdict": (study.verdict(trial) or "").replace("_", " "),
        "epochs": f"{row.trials[0].epochs:g}" if score else NOTHING,
        **_costs(study, trial.cost, **_other_times(trial.cost)),
    }


def _user_cells(study: Study, model: UserModel) -> Cells:
    standing = study.standing(model)
    return {
        "state": "not trained",
        study.metric_title: f"{study.score(model):.1f}",
        "vs yours": "baseline" if model is study.yours else signed(standing.difference),
        "verdict": "" if model is study.yours else str(standing.verdict).replace("_", " "),
        "epochs": "0",
        **_costs(study, model.cost, **_other_times(model.cost)),
    }


def _other_times(cost: Cost) -> Cells:
    whole = f"{cost.latency_ms + cost.around_ms:.2f}" if cost.around_ms else ""
    return {"p95": f"{cost.latency_p95_ms:.2f}", "whole": whole}


def _gain(study: Study, trial: Trial) -> str:
    stock, paired = study.baseline, study.confirmation.paired
    if study.yours:
        return signed((standing := study.standing(trial)).difference, standing.interval)
    if trial is stock:
        return "baseline"
    if study.is_confirmed(trial):
        return signed(paired.difference(trial.number), paired.interval(trial.number)) if paired else ""
    return signed(study.score_of(trial) - study.score_of(stock)) if stock and stock.state == trial.state else ""


def _user_models(study: Study) -> Section:
    rows = {
        number: {
            "file": model.name,
            "model": model.architecture.model,
            "px": str(model.architecture.imgsz),
            "in": study.settings.target_of(model.architecture).precision,
            study.metric_title: f"{study.score_of(model):.1f}",
            **_costs(study, model.cost),
        }
        for number, model in enumerate(study.user_models)
    }
    return Section("Your model", "Scored and timed with no training.", "", rows)


def _effects(study: Study) -> Section:
    rows = {
        number: {
            "change": effect.name + " (confirmed)" * (effect.kind == "confirmed"),
            "trials": str(effect.trials),
            study.metric_title: signed(effect.score.value, (effect.score.low, effect.score.high)),
            "latency, %": signed(ms.value, (ms.low, ms.high), decimals=0) if (ms := effect.latency) else NOTHING,
        }
        for number, effect in enumerate(effects(study))
    }
    epochs = " or ".join(sorted({f"{trial.screening.epochs:g}" for trial in study.trials if trial.screening}))
    explanation = (
        "A confirmed row is from the fresh seeds instead. A block's effect is for one site, and counts only trials "
        "that trained it for long enough. The other rows are against the stock baseline, and favour models close to "
        f"the parent. The {CONFIDENCE:.0%} intervals are not corrected for the number of rows."
    )
    return Section("What mattered", f"Fitted to the screening scores (one seed, {epochs} epochs).", explanation, rows)


def _ablation(study: Study) -> list[Section]:
    rows, metric, baseline = study.rows, study.settings.metric, study.baseline_row
    if baseline is None:
        return []
    complete, factors = study.in_state("complete"), factor_columns(rows)
    others = [name for name in every_score(complete[0].metrics or {}) if name != metric] if complete else []
    seeds = [len(row.by_seed(metric)) for row in rows]

    def means(row: Row, names: list[str]) -> Cells:
        return {title(name): f"{score.mean:.1f}" if (score := row.estimate(name)) else NOTHING for name in names}

    def cells(row: Row) -> Cells:
        score, gain = row.estimate(metric), row.gain_over(baseline, metric)
        spread = f" ± {score.deviation:.1f}" if score and score.deviation is not None else ""
        return {
            "row": str(row.number),
            **{name: values[row.number] for name, values in factors.items()},
            title(metric): f"{score.mean:.1f}{spread}" if score else NOTHING,
            "difference": "baseline" if row is baseline else signed(gain.mean, gain.interval) if gain else NOTHING,
            "seeds": str(seeds[row.number]) if len(set(seeds)) > 1 else "",
            **means(row, [name for name in others if name in TITLES]),
            **_costs(study, row.cost),
        }

    epochs = " or ".join(map(str, sorted({trial.epochs for trial in complete}))) or "all"
    caption = f"Mean ± standard deviation of {max(seeds)} seed{'s' * (max(seeds) != 1)}, each {epochs} epochs."
    explanation = (
        f"Scores are from the validation split. The difference from row {baseline.number} is paired by seed, and may "
        f"be noise if its {CONFIDENCE:.0%} interval includes 0. Intervals cover seed noise only, and are not corrected "
        "for the number of rows. AR is recall; s, m and l are object sizes. Costs are of the folded network at batch 1."
    )
    extra = [name for name in others if name not in TITLES]
    more = {row.number: {"row": str(row.number)} | means(row, extra) for row in rows if extra}
    return [Section("", caption, explanation, {row.number: cells(row) for row in rows}), Section("", "", "", more)]


def _costs(study: Study, cost: Cost, **other_times: str) -> Cells:
    return {
        "ms": "" if study.is_ablation else f"{cost.latency_ms:.2f}{'' if study.fits(cost) else ' over'}",
        **other_times,
        "params": f"{cost.params / 1e6:.2f} M",
        "MB": f"{cost.size_mb:.1f}"
        if cost.size_mb and (study.settings.precisions or study.settings.max_size_mb)
        else "",
        "GFLOPs": f"{cost.gflops:.3g}",
        "FPS": f"{cost.fps:.{0 if cost.fps >= 100 else 1}f}",
    }
