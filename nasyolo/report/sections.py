"""The tables of a search's report, each with the caption that says what stands behind it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nasyolo.inference.metrics import title
from nasyolo.latency import Cost
from nasyolo.report.columns import NOTHING, Column, signed
from nasyolo.study import Study, Trial
from nasyolo.study.effects import effects
from nasyolo.study.intervals import CONFIDENCE

# The columns that name some trials, which each format words in its own way.
Naming = Callable[[Sequence[Trial]], list[Column]]


@dataclass(frozen=True)
class Section:
    title: str
    caption: str
    columns: list[Column]
    trials: Sequence[Trial] = ()


def score_sections(study: Study, naming: Naming) -> list[Section]:
    return [each for each in (_yours(study), _confirmed(study, naming), _searched(study, naming)) if each]


def effects_section(study: Study) -> Section | None:
    if not (found := effects(study)) or study.baseline is None:
        return None
    epochs = " or ".join(sorted({f"{trial.screening.epochs:g}" for trial in study.trials if trial.screening}))
    latencies = [effect.latency for effect in found]
    columns = [
        Column("change", [effect.name for effect in found], numeric=False),
        Column("trials", [str(effect.trials) for effect in found]),
        Column(title(study.settings.metric), [signed(e.score.value, (e.score.low, e.score.high)) for e in found]),
        Column("latency, %", [f"{e.value:+z.0f} [{e.low:+z.0f}, {e.high:+z.0f}]" if e else NOTHING for e in latencies]),
    ]
    caption = (
        f"Fitted to the screening scores (one seed, {epochs} epochs), with {CONFIDENCE:.0%} intervals that do not "
        f"allow for the number of rows. A block counts for each site, and the rest against stock at "
        f"{study.baseline.architecture.imgsz} px. So short a training can miss what a block adds, and favours what is "
        "nearest to the parent: take these as leads, not verdicts."
    )
    return Section("What mattered", caption, columns)


def cost_columns(costs: Sequence[Cost]) -> list[Column]:
    return [
        Column("params", [f"{cost.params / 1e6:.2f} M" for cost in costs]),
        Column("GFLOPs", [f"{cost.gflops:.3g}" for cost in costs]),
        Column("FPS", [f"{cost.fps:.{0 if cost.fps >= 100 else 1}f}" for cost in costs]),
    ]


def _yours(study: Study) -> Section | None:
    if not (models := study.user_models):
        return None
    columns = [
        Column("file", [each.name for each in models], numeric=False),
        Column("model", [each.architecture.model for each in models], numeric=False),
        Column("px", [str(each.architecture.imgsz) for each in models]),
        Column(title(study.settings.metric), [f"{study.score_of(each):.1f}" for each in models]),
        _latencies(study, [each.cost for each in models]),
        *cost_columns([each.cost for each in models]),
    ]
    return Section("Your model", f"Scored and timed unchanged, in {study.settings.target.precision}.", columns)


def _confirmed(study: Study, naming: Naming) -> Section | None:
    confirmation, paired = study.confirmation, study.confirmation.paired
    trials = sorted((study.trials[number] for number in confirmation.rows), key=lambda trial: -study.score(trial))
    if not trials:
        return None

    def score(trial: Trial) -> str:
        estimate = confirmation.estimate(trial.number)
        return f"{estimate.mean:.1f}" + (f" ± {span[1] - estimate.mean:.1f}" if (span := estimate.interval) else "")

    columns = [*naming(trials), Column(title(study.settings.metric), list(map(score, trials)))]
    if paired:
        numbers = [trial.number for trial in trials]
        gains = [
            "baseline" if n == paired.control else signed(paired.difference(n), paired.interval(n)) for n in numbers
        ]
        verdicts = [(confirmation.verdict(number) or "").replace("_", " ") for number in numbers]
        columns += [Column("vs stock", gains), Column("verdict", verdicts, numeric=False)]
    caption = (
        f"The mean of {len(study.row(trials[0]).trials)} fresh seeds, each {study.finals.epochs} epochs on "
        f"{_data(study)}. Intervals are {CONFIDENCE:.0%}, and cover seeds only: not other images, nor longer training."
    ) + " Differences are paired by seed, and allow for the number compared." * bool(paired)
    costs = [trial.cost for trial in trials]
    columns += [_latencies(study, costs), Column("p95", [f"{cost.latency_p95_ms:.2f}" for cost in costs])]
    if all(cost.around_ms for cost in costs):
        columns.append(Column("whole", [f"{cost.latency_ms + (cost.around_ms or 0):.2f}" for cost in costs]))
        caption += " Whole is the ms with preprocessing and NMS."
    return Section("Confirmed", caption, [*columns, *cost_columns(costs)], trials)


def _searched(study: Study, naming: Naming) -> Section | None:
    listed = {t.number: t for t in (*study.front, *(t for t in study.compared if t.architecture.is_stock))}
    trials = [trial for trial in listed.values() if not study.is_confirmed(trial)]
    trials.sort(key=lambda trial: (-trial.cost.latency_ms, -study.score(trial)))
    if not trials:
        return None
    stock = study.baseline

    def gain(trial: Trial) -> str:
        if stock is None or stock.state != trial.state:
            return ""
        return "baseline" if trial is stock else signed(study.score_of(trial) - study.score_of(stock))

    columns = [
        *naming(trials),
        Column(title(study.settings.metric), [f"{study.score(trial):.1f}" for trial in trials]),
        Column("vs stock", list(map(gain, trials))),
        Column("epochs", [f"{trial.epochs:g}" for trial in trials]),
        _latencies(study, [trial.cost for trial in trials]),
        *cost_columns([trial.cost for trial in trials]),
    ]
    source = "The rest of the front and of" if study.confirmation.rows else "The front and"
    caption = f"{source} the stock models, on one seed and {_data(study)}, against stock on that seed."
    return Section("Not confirmed", caption, columns, trials)


def _latencies(study: Study, costs: Sequence[Cost]) -> Column:
    return Column("ms", [f"{cost.latency_ms:.2f}{' over' * (not study.fits(cost))}" for cost in costs])


def _data(study: Study) -> str:
    if sample := study.settings.proxy_images:
        return f"a class-balanced {sample:,} of the {study.settings.images:,} training images"
    return f"all {study.settings.images:,} training images" if study.settings.images else "all training images"
