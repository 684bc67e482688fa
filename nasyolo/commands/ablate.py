"""`nasyolo ablate`: trains every row of a space in full, on the same seeds."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

from nasyolo.latency.meter import Meter
from nasyolo.search import StudyOptions
from nasyolo.search.candidates import add_trial
from nasyolo.search.runner import Runner
from nasyolo.search.sampling.choosers import Proposal
from nasyolo.search.scheduler import train_all
from nasyolo.search.setup import find_study, measure_speed, open_executor, read_inputs
from nasyolo.search.summary import describe_study, span
from nasyolo.search.task import Task
from nasyolo.space import Architecture, Space, read_space
from nasyolo.space.counting import count_candidates
from nasyolo.space.describe import headline
from nasyolo.study import Study, Trial
from nasyolo.study.records import Run
from nasyolo.study.study import BaselineCosts
from nasyolo.utils.errors import InputError, suggest
from nasyolo.utils.observer import Observer, duration

MAX_ROWS = 256


def ablate(options: StudyOptions, seeds: int, baseline: str | None, observer: Observer, *, dry_run: bool) -> Study:
    space = read_space(options.space)
    _baseline_row(space, _rows(space, str(options.space)), baseline)  # refuse a typo before reading the data
    with open_executor(options.ray, options.training.device, observer) as executor:
        inputs, space = read_inputs(options, space, executor, observer)
        rows, wanted = _rows(space, str(options.space)), range(inputs.seed, inputs.seed + seeds)
        epochs = {row.architecture: inputs.lengths.full_epochs(row.architecture.recipe) for row in rows}
        study, _ = find_study(options, space, inputs, executor, partial(_time_rows, list(epochs)), observer)
        study = replace(study, settings=replace(study.settings, baseline=_baseline_row(space, rows, baseline)))
        demand, time_model = measure_speed(study, space, inputs, executor, len(rows) * seeds, options.workers)
        tasks = _tasks(_add_missing_trials(study, rows, wanted, space), epochs, wanted)
        seconds = time_model.phase_seconds([time_model.training_seconds(task.cost, task.epochs) for task in tasks])
        summary = {
            "Plan": f"Train {len(rows)} rows on {seeds} seeds each, in about {duration(seconds)}",
            "Space": f"{options.space}, {len(rows)} rows; row {study.settings.baseline} is the baseline",
            "Length": f"{span(epochs.values())} epochs each",
            "Timing on": str(study.settings.target),
        }
        observer.plan(summary | describe_study(study, inputs, time_model.capacity))
        if dry_run:
            return study
        runner = Runner(inputs, space, time_model, options.deadline, observer)
        with runner.running(study, options.space, executor, demand):
            runner.save(_add_missing_trials(runner.study, rows, wanted, space))
            tasks = _tasks(runner.study, epochs, wanted)
            while step := train_all(tasks, state := runner.state()):
                runner.start(step.tasks)
                runner.show_progress(f"{len(state.ended)}/{len(tasks)} trainings done")
                runner.collect()
        return runner.study


def _time_rows(architectures: list[Architecture], meter: Meter) -> BaselineCosts:
    meter.calibrate(architectures[:1])
    return list(zip(architectures, meter.measure(architectures, architectures[0]), strict=True))


def _add_missing_trials(study: Study, rows: list[Proposal], seeds: range, space: Space) -> Study:
    """Add them seed by seed, so that an ablation that is cut short still has its pairs. Failed runs are retried."""
    present = {(trial.architecture, trial.seed) for trial in study.trials if trial.state != "failed"}
    for seed in seeds:
        for row, (_, cost) in zip(rows, study.baseline_costs, strict=True):
            if (row.architecture, seed) not in present:
                study = add_trial(study, row, cost, space, to_train=True, seed=seed)
    return study


def _tasks(study: Study, epochs: dict[Architecture, int], seeds: range) -> list[Task]:
    def task(trial: Trial) -> Task:
        row = list(epochs).index(trial.architecture)
        return Task(
            key=trial.number,
            name=f"row {row}, seed {trial.seed}: {trial.variant or headline(trial.architecture)}",
            architecture=trial.architecture,
            cost=trial.cost,
            epochs=epochs[trial.architecture],
            seed=trial.seed,
            record=partial(_record, trial.number),
        )

    return [task(trial) for trial in study.in_state("pending") if trial.seed in seeds]


def _record(number: int, study: Study, run: Run) -> Study:
    return study.with_trial(number, state="failed" if run.error else "complete", **vars(run))


def _rows(space: Space, source: str) -> list[Proposal]:
    if space.prunes:
        raise InputError(
            f"{source} has `prune`, which gives another network on every seed, so a row would have no one latency. "
            "Run `nasyolo search` on it, and put the `channels` that it learns in the ablation."
        )
    if (count := count_candidates(space)) > MAX_ROWS:
        raise InputError(
            f"{source} has {count:,} candidates, and an ablation trains at most {MAX_ROWS} rows. "
            "Narrow it with `tied` or `variants`, or use `nasyolo search`."
        )
    rows: dict[Hashable, Proposal] = {}
    for variant in space.variants:
        # Its candidates may all have rows already, and then it must still show in them.
        candidates = {architecture.identity: architecture for architecture in space.candidates_of(variant)}
        if candidates.keys() <= rows.keys():
            rows |= {key: replace(rows[key], variant=f"{rows[key].variant} = {variant.name}") for key in candidates}
        rows |= {
            key: Proposal(architecture, variant.name) for key, architecture in candidates.items() if key not in rows
        }
    return list(rows.values())


def _baseline_row(space: Space, rows: list[Proposal], given: str | None) -> int:
    """Return the row that `--baseline` names by variant or number. By default that is the first stock row."""
    if given is None:
        stock = (row.architecture.is_stock and not space.is_tuned(row.architecture.recipe) for row in rows)
        return next((number for number, is_stock in enumerate(stock) if is_stock), 0)
    names = [variant.name for variant in space.variants]
    if given in names:
        candidates = {architecture.identity for architecture in space.candidates_of(space.variants[names.index(given)])}
        named = [number for number, row in enumerate(rows) if row.architecture.identity in candidates]
        return next((number for number in named if rows[number].variant == given), named[0])
    if given.isdecimal() and int(given) < len(rows):
        return int(given)
    variants = f", or a variant. {suggest(given, dict.fromkeys(filter(None, names)))}" if any(names) else "."
    raise InputError(f"--baseline {given}: expected a row from 0 to {len(rows) - 1}{variants}")
