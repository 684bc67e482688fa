"""Chooses the finalists, and lists their trainings on fresh seeds. Every function here is pure."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, takewhile

from nasyolo.search.plan import ConfirmationPlan
from nasyolo.search.task import Task
from nasyolo.search.trial_tasks import name_of
from nasyolo.space import Architecture
from nasyolo.study import Study, Trial
from nasyolo.study.confirmation import MIN_SEEDS
from nasyolo.study.records import Run, UserModel

# How far one seed may put these too low: a faster candidate that is no worse, and the true best stock model.
FAST_SLACK, STOCK_SLACK = 1.0, 3.0
# With room for this many stock models, one that no finalist is built on is confirmed too.
ROOM_FOR_A_RIVAL = 3
MIN_FINALISTS = 2


def choose_finalists(study: Study, plan: ConfirmationPlan) -> list[Trial]:
    """Return the stock baselines and the candidates to confirm. The fresh seeds play no part in this choice."""
    ranked = sorted(study.fitting, key=lambda trial: (trial.state != "complete", -study.score_of(trial)))
    candidates = _distinct([trial for trial in ranked if not trial.architecture.is_stock])
    scores = study.comparable_scores([trial for trial in study.fitting if trial.architecture.is_stock])
    stock = _distinct([study.trials[number] for number in sorted(scores, key=lambda number: -scores[number])])
    if study.yours:  # that is the baseline, so the time goes to finalists and not to controls
        if not (ranked and study.settings.seeks_speed):
            return stock[:1] + _with_the_fastest(study, candidates, study.yours, plan.finalists)[: plan.finalists]
        return _by_speed(study, _distinct(ranked), study.yours)[: 1 + plan.finalists]
    if not stock:
        return candidates[: plan.finalists]
    leader, chosen = stock[0], list[Trial]()
    if study.settings.seeks_speed:  # a smaller stock model may be the fastest that is no worse
        queue = _by_speed(study, _distinct(ranked), leader)
    else:
        queue = _with_the_fastest(study, candidates, leader, plan.finalists)
    # A variant's recipe may lead, and is then judged against the best stock model like any other change.
    baselines = [leader, next((trial for trial in stock if trial.is_stock), leader)]
    # A plain export gives int8 too, so no finalist may be called faster than stock for that alone.
    quantised = (trial for trial in stock if trial.is_stock and trial.architecture.precision == "int8")
    baselines = _distinct([*baselines, next(quantised, leader)])
    # Each finalist brings its own stock form, or it could take the credit for its size or its recipe.
    # The second pass exceeds the number of baselines if that is the only way to get enough finalists.
    for max_baselines, places in ((plan.baselines, plan.finalists), (len(stock), min(plan.finalists, MIN_FINALISTS))):
        for trial in queue:
            form = _training_key(trial.architecture.stock())
            controls = [t for t in stock if t not in baselines and _training_key(t.architecture) == form]
            if len(chosen) < places and trial not in (*chosen, leader) and len(baselines + controls) <= max_baselines:
                chosen.append(trial)
                baselines += controls
    if len(baselines) < plan.baselines >= ROOM_FOR_A_RIVAL:
        # A short training may favour one model over another by any amount.
        rivals = [t for t in stock if all(t.architecture.model != other.architecture.model for other in baselines)]
        near = [t for t in stock if t not in baselines and scores[t.number] > scores[leader.number] - STOCK_SLACK]
        baselines += (rivals or near)[:1]
    return _distinct(baselines + chosen)


def named_finalists(study: Study) -> list[Trial]:
    return [trial for trial in study.trials if trial.finalist and study.fits(trial.cost)]


def confirmation_tasks(study: Study, plan: ConfirmationPlan) -> list[Task]:
    """List the missing and failed runs seed by seed, so that a confirmation that is cut short still has its pairs."""
    finalists, finals = named_finalists(study), study.finals
    if not (_can_compare(study) and plan.seeds):
        return []
    # A new finalist gets as many seeds as the others have.
    last = max([study.settings.seed + plan.seeds, *(finals.seeds if finals.epochs == plan.epochs else ())])
    return [
        Task(
            key=(trial.number, seed, plan.epochs),
            name=f"{name_of(trial)}, fresh seed {seed}",
            architecture=trial.architecture,
            cost=trial.cost,
            epochs=plan.epochs,
            seed=seed,
            record=partial(_record, trial.number, plan),
        )
        for seed in range(study.settings.seed + 1, last + 1)
        for trial in sorted(finalists, key=lambda trial: -trial.cost.latency_ms)
        if not any(run.metrics and (run.seed, run.epochs) == (seed, plan.epochs) for run in trial.runs)
    ]


def publish(study: Study, plan: ConfirmationPlan) -> Study:
    """Let the runs count, once all finalists have ended enough seeds to replace the runs that counted before."""
    finalists, before = named_finalists(study), study.finals
    if not (_can_compare(study) and plan.seeds):
        return study
    passed = {t.number: {run.seed: not run.error for run in t.runs if run.epochs == plan.epochs} for t in finalists}
    ended = list(takewhile(lambda seed: all(seed in runs for runs in passed.values()), count(study.settings.seed + 1)))
    needed = len(before.seeds) if before.epochs == plan.epochs else min(len(before.seeds), plan.seeds)
    # Judging a model only by the seeds on which it did not fail flatters it. Only stock gets that favour.
    stock = [t.number for t in finalists if t.architecture.is_stock and sum(passed[t.number].values()) >= MIN_SEEDS]
    seeds = [seed for seed in ended if all(passed[number][seed] for number in stock)]
    members = [number for number, runs in passed.items() if number in stock or all(runs[seed] for seed in ended)]
    if len(seeds) < max(MIN_SEEDS, needed) or not members:
        return study
    return study.with_finals(epochs=plan.epochs, seeds=seeds, members=members)


def _can_compare(study: Study) -> bool:
    return len(named_finalists(study)) + bool(study.yours) >= 2


def _record(number: int, plan: ConfirmationPlan, study: Study, run: Run) -> Study:
    runs = {(known.seed, known.epochs): known for known in (*study.trials[number].runs, run)}
    return publish(study.with_trial(number, runs=tuple(runs.values())), plan)


def _with_the_fastest(study: Study, candidates: list[Trial], leader: Trial | UserModel, places: int) -> list[Trial]:
    """Give the last place to the fastest candidate that may prove no worse than the baseline."""
    state = leader.state if isinstance(leader, Trial) else "complete"
    faster = (
        trial
        for trial in candidates
        if trial.state == state
        and trial.cost.is_faster_than(leader.cost)
        and study.score_of(trial) > study.score_of(leader) - study.settings.max_drop - FAST_SLACK
    )
    fastest = min(faster, key=lambda trial: trial.cost.latency_ms, default=None)
    return _distinct([*candidates[: max(1, places - 1)], *filter(None, [fastest]), *candidates])


def _by_speed(study: Study, ranked: list[Trial], leader: Trial | UserModel) -> list[Trial]:
    """Put first the fastest trials that lose at most the margin, a little more, and nothing. Then go by score."""
    trials, margin = [trial for trial in ranked if trial.state == ranked[0].state], study.settings.max_drop
    # Short trainings may all score below the user's model, and longer ones still reach it.
    goal = min(study.score_of(leader), study.score_of(trials[0]))
    near = ([t for t in trials if study.score_of(t) >= goal - loss] for loss in (margin, margin + FAST_SLACK, 0))
    return _distinct([*(min(group, key=lambda trial: trial.cost.latency_ms) for group in near), *ranked])


def _training_key(architecture: Architecture) -> Hashable:
    """All finalists train for one length, so those that differ only in `epochs` would give the same runs."""
    return replace(architecture, recipe=replace(architecture.recipe, epochs=None)).identity


def _distinct(trials: Sequence[Trial]) -> list[Trial]:
    first: dict[Hashable, Trial] = {}
    for trial in trials:
        first.setdefault(_training_key(trial.architecture), trial)
    return list(first.values())
