"""The tasks that take a trial up the rungs, and the checkpoints that link them. Every function here is pure."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from nasyolo.families.shape import STOCK
from nasyolo.search.plan import SearchPlan, parent_of, stock_cost
from nasyolo.search.rungs import PROMOTED_SHARE, RESHAPED_CREDIT, Rungs, nearest_to_front, shortfalls
from nasyolo.search.task import State, Task
from nasyolo.space import Architecture, Recipe
from nasyolo.space.describe import headline
from nasyolo.study import Study, Trial
from nasyolo.study.records import Run
from nasyolo.study.storage import CHECKPOINTS
from nasyolo.training.length import steps_in

# Checkpoints are kept for this share of the trials, since later trials can move one into the promoted share.
KEPT_SHARE = 0.5


def name_of(trial: Trial) -> str:
    return f"trial {trial.number}: {trial.headline}"


def promoted(plan: SearchPlan, study: Study) -> list[Trial]:
    """Return the screened trials that should train on: the best stock model first, and then by score."""
    waiting = _promising(study, plan.max_finalists, PROMOTED_SHARE)
    return sorted(waiting, key=lambda trial: (trial is not study.baseline, -study.score_of(trial)))


def worth_keeping(plan: SearchPlan, study: Study) -> list[Trial]:
    """Return the screened trials whose checkpoints may yet be needed."""
    planned = 0 if math.isinf(plan.trials) else math.ceil(KEPT_SHARE * plan.trials)
    return _promising(study, max(planned, plan.max_finalists), KEPT_SHARE)


def _promising(study: Study, least: int, share: float) -> list[Trial]:
    """Rank by first timings and screening scores, so that the answer changes only when there are new trials."""
    trials = [trial for trial in study.scored if trial.screening]
    scores = [study.first_scores[trial.number] for trial in trials]
    gaps = shortfalls([trial.first_ms or trial.cost.latency_ms for trial in trials], scores)
    candidates = [index for index, trial in enumerate(trials) if not trial.architecture.is_stock]
    nearest = nearest_to_front([gaps[i] for i in candidates], [scores[i] for i in candidates], least, share)
    # A block's gain can come late and all at once, so a trial that has trained it from the start is never dropped.
    certain = [index for index, trial in enumerate(trials) if trial.architecture.is_stock or trial.from_start]
    chosen = (trials[index] for index in dict.fromkeys([*certain, *(candidates[i] for i in nearest)]))
    return [trial for trial in chosen if trial.state == "stopped"]


def next_tasks(plan: SearchPlan, state: State, trials: Sequence[Trial]) -> list[Task]:
    """Return the tasks that can start now, and take these trials to their next rung. Missing parents come first."""
    parents, runs, tasks = dict[Path, Task](), dict[Path, Task](), []
    for trial in (trial for trial in trials if trial.number not in state.running):
        parent = _parent_checkpoint(state.study, trial)
        if parent in state.running:
            continue
        if trial.architecture.prune:  # the driver gives it a table once the run has ended
            if parent and parent not in state.checkpoints and parent not in runs:
                runs[parent] = _pruning_run(plan, state.study, trial, parent)
        elif parent is None or parent in state.checkpoints:
            tasks.append(_trial_task(plan, state, trial, parent))
        elif trial.architecture.is_pruned:  # with a table, it needs no run
            tasks.append(_trial_task(plan, state, trial, None))
        else:
            parents[parent] = _parent_task(plan, state.study, parent_of(state.study, trial.architecture), parent)
    # A pruning run waits for an idle worker. In the queue, it would hold up the branches of the runs before it.
    idle = max(state.idle_workers - len(parents) - len(tasks), not (state.running or parents or tasks))
    return [*parents.values(), *tasks, *list(runs.values())[:idle]]


def next_to_time(state: State) -> Trial | None:
    """Return a trial whose pruning run has ended, and that has no table yet."""
    waiting = (trial for trial in state.study.in_state("pending") if trial.architecture.prune)
    ended = {file for file in state.checkpoints if file not in state.running}
    return next((trial for trial in waiting if pruning_run_file(state.study, trial.architecture) in ended), None)


def _trial_task(plan: SearchPlan, state: State, trial: Trial, parent: Path | None) -> Task:
    checkpoint = state.study.folder / CHECKPOINTS / f"trial{trial.number}.safetensors"
    recipe, steps = _length(plan, trial.architecture)
    rungs = Rungs() if trial.architecture.shape == STOCK else Rungs(credited=RESHAPED_CREDIT)
    if trial.architecture.is_pruned:
        rungs = rungs.branching_at(trial.branch_step, steps)
    if trial.is_scored:
        segment = rungs.promotion(recipe, steps, parent, checkpoint if checkpoint in state.checkpoints else None)
    else:
        segment = rungs.screening(recipe, steps, parent, checkpoint)
    return Task(
        key=trial.number,
        name=name_of(trial),
        architecture=trial.architecture,
        cost=trial.cost,
        epochs=plan.epochs(trial.architecture),
        seed=trial.seed,
        segment=segment,
        record=partial(_record_trial, trial),
    )


def _parent_task(plan: SearchPlan, study: Study, parent: Architecture, checkpoint: Path) -> Task:
    return Task(
        key=checkpoint,
        name=f"parent: {headline(parent)}",
        architecture=parent,
        cost=stock_cost(study, parent),
        epochs=plan.epochs(parent),
        seed=study.settings.seed,
        segment=Rungs().parent(*_length(plan, parent), checkpoint),
        record=partial(_record_parent, plan, checkpoint),
    )


def _pruning_run(plan: SearchPlan, study: Study, trial: Trial, file: Path) -> Task:
    unpruned = trial.architecture.unpruned()
    waiting = [t for t in study.in_state("pending") if t.architecture.prune and t.architecture.unpruned() == unpruned]
    # Pruning cuts a file's size faster than its latency, so this share is enough for --max-size.
    size_share = (study.settings.max_size_mb or math.inf) / (trial.cost.size_mb or 1)
    return replace(
        _parent_task(plan, study, unpruned, file),
        name=f"pruning run: {headline(unpruned).removeprefix('stock ')}",
        cost=trial.cost,
        segment=Rungs().pruning_run(*_length(plan, unpruned), file),
        prunes_to=min(*(study.expected_ms(branch) / trial.cost.latency_ms for branch in waiting), size_share),
    )


def _record_trial(trial: Trial, study: Study, run: Run) -> Study:
    if run.error:
        return study.with_trial(trial.number, state="failed", error=run.error)
    total = replace(run, seconds=trial.seconds + run.seconds)
    state = "complete" if trial.is_scored else "stopped"
    return study.with_trial(trial.number, state=state, screening=trial.screening or run, **vars(total))


def _record_parent(plan: SearchPlan, checkpoint: Path, study: Study, run: Run) -> Study:
    """A parent is not a trial. If it fails, the trials that wait for it fail."""
    for trial in [*study.in_state("pending"), *promoted(plan, study)] if run.error else ():
        if _parent_checkpoint(study, trial) == checkpoint:
            where = "pruning run" if trial.architecture.is_pruned else "stock parent"
            study = study.with_trial(trial.number, state="failed", error=f"in its {where}, {run.error}")
    return study


def _length(plan: SearchPlan, architecture: Architecture) -> tuple[Recipe, int]:
    recipe = plan.lengths.full_recipe(architecture.recipe)
    return recipe, steps_in(plan.epochs(architecture), recipe, plan.lengths.images)


def pruning_run_file(study: Study, architecture: Architecture) -> Path:
    digest = hashlib.sha256(architecture.unpruned().to_yaml().encode()).hexdigest()[:8]
    return study.folder / CHECKPOINTS / f"pruning-{digest}.safetensors"


def _parent_checkpoint(study: Study, trial: Trial) -> Path | None:
    """Return None if the trial's blocks need all the steps, or if it adds a level that a parent would lack."""
    if (architecture := trial.architecture).is_pruned:
        return pruning_run_file(study, architecture)
    if trial.trains_blocks_throughout or architecture.shape.levels.low < STOCK.levels.low:
        return None
    recipe = hashlib.sha256(repr(architecture.recipe.to_dict()).encode()).hexdigest()[:8]
    activation = f"-{architecture.activation}" * architecture.changes_activation
    return study.folder / CHECKPOINTS / f"{architecture.model}{activation}-{recipe}.safetensors"
