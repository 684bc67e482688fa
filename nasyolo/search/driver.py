"""Runs a search: asks the scheduler for the next step, carries it out, and asks again."""

import math
import re
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from nasyolo.latency.meter import Meter
from nasyolo.search import finalists, trial_tasks
from nasyolo.search.baselines import retime_together
from nasyolo.search.candidates import add_baselines, add_candidates
from nasyolo.search.plan import ConfirmationPlan
from nasyolo.search.pruned_trials import TableFinder
from nasyolo.search.runner import Runner
from nasyolo.search.sampling.proposer import propose
from nasyolo.search.scheduler import Phase, Scheduler, train_all
from nasyolo.search.task import State
from nasyolo.search.time_model import TIMING_SECONDS
from nasyolo.search.user_models import user_model_tasks
from nasyolo.study import Study, Trial
from nasyolo.study.storage import CHECKPOINTS
from nasyolo.utils.errors import InputError, RunError
from nasyolo.utils.files import HIDDEN
from nasyolo.utils.observer import duration

# Give up on a space once this many candidates in a row have missed the budget.
MAX_MISSES = 60
# A trial's checkpoint, or the temporary file of one whose worker was cancelled.
TRIAL_CHECKPOINT = re.compile(rf"(?:{re.escape(HIDDEN)}\w+-)?trial(\d+)\.safetensors")
PRUNING_RUN = re.compile(rf"(?:{re.escape(HIDDEN)}\w+-)?(pruning-[0-9a-f]{{8}}\.safetensors)")


class SearchDriver:
    def __init__(self, scheduler: Scheduler, runner: Runner, meter: Meter, sampler: str) -> None:
        self._scheduler, self.plan, self.runner, self.meter = scheduler, scheduler.plan, runner, meter
        self.sampler, self.observer = sampler, runner.observer
        self._sampling_total, self._sampled = float(TIMING_SECONDS), 1  # a first guess
        self._misses, self._is_exhausted, self._awaits_stock = 0, False, False
        self._tables = TableFinder(meter)
        meter.pause = partial(runner.pool.paused_at, deadline=runner.deadline)

    def run(self) -> None:
        runner = self.runner
        if any(trial.runs for trial in runner.study.trials):  # finish an earlier run's confirmation first
            self._confirm(self.plan.confirmations()[0])
        tasks = user_model_tasks(runner.study, runner.inputs, self.meter)
        later = runner.deadline - time.monotonic() if math.isfinite(runner.deadline) else 0
        self._run_phase("scoring your model", partial(train_all, tasks, seconds_after=later))
        runner.save(add_baselines(runner.study, runner.space, self.meter))
        self._run_phase("screening", lambda state: self.scheduler.screening(state))
        self._run_phase("training the promising trials", lambda state: self.scheduler.promotion(state))
        confirmation = self.scheduler.confirmation(self._state())
        self._name_finalists(confirmation)
        self._require_a_best()
        self._confirm(confirmation)
        if math.isinf(self.plan.trials):  # only --time ends this search
            self._use_spare_time(confirmation)
        has_promoted = trial_tasks.promoted(self.plan, runner.study)
        self._remove_checkpoints(trial_tasks.worth_keeping(self.plan, runner.study) if has_promoted else [])
        if self.scheduler.has_work_left(state := self._state()) or state.time_left <= 0:
            self.observer.notice("The time is up. The same command goes on from here.")

    @property
    def scheduler(self) -> Scheduler:
        """The scheduler with the runner's latest time model, which follows a cluster's size."""
        return replace(self._scheduler, times=replace(self._scheduler.times, model=self.runner.time_model))

    @property
    def sampling_seconds(self) -> float:
        return self._sampling_total / self._sampled

    def _state(self) -> State:
        if self._awaits_stock and not _has_pending_stock(self.runner.study):
            self._is_exhausted = self._awaits_stock = False  # their scores may call for probes
        return replace(self.runner.state(), sampling_seconds=self.sampling_seconds, is_exhausted=self._is_exhausted)

    def _run_phase(self, activity: str, phase: Phase) -> None:
        while step := phase(self._state()):
            self.runner.seconds_after = step.seconds_after
            runs = [task.architecture for task in step.tasks if task.prunes_to]
            self.runner.start(step.tasks, {run: self._tables.prices(self.runner.study, run) for run in runs})
            if step.sample:
                self._show_progress("timing candidates")
                self._sample(step.sample)
            self.runner.collect(wait=not step.sample)
            if (state := self.runner.state()).time_left > 0 and (trial := trial_tasks.next_to_time(state)):
                self._show_progress("timing pruned networks")
                self.runner.save(self._tables.settle(state.study, trial))
            self._show_progress(activity)
        self.runner.cancel_all()

    def _sample(self, count: int) -> None:
        start, before, space = time.monotonic(), self.runner.study, self.runner.space
        proposals = propose(count, before, space, self.sampler)
        self.runner.save(study := add_candidates(before, proposals, space, self.meter))
        new = study.trials[len(before.trials) :]
        for trial in (trial for trial in new if trial.state != "pending"):
            name, reason = trial_tasks.name_of(trial), trial.error or "over the budget"
            self.observer.notice(f"{name}, {study.expected_ms(trial):.2f} ms, {reason}, not trained")
        fitting = sum(trial.state == "pending" for trial in new)
        self._sampling_total += time.monotonic() - start
        self._sampled += fitting
        self._misses = 0 if fitting else self._misses + len(new)
        self._is_exhausted = not proposals or self._misses >= MAX_MISSES
        self._awaits_stock = not proposals and bool(space.block_names) and _has_pending_stock(study)
        if not proposals and not self._awaits_stock:
            self.observer.notice("The space has no further candidate that could fit the budget.")
        elif self._misses >= MAX_MISSES:
            self.observer.notice(f"The last {self._misses} candidates all missed the budget, so no more are tried.")
        self._remove_checkpoints(trial_tasks.worth_keeping(self.plan, study))

    def _name_finalists(self, confirmation: ConfirmationPlan) -> None:
        """Choose the finalists and time them together. One that now misses the budget gives way to the next."""
        self._show_progress("timing the finalists")
        runner = self.runner
        # Everything that the report compares must come from one timing, the user's models included.
        is_complete = all(model.cost.latency_noise is not None for model in runner.study.user_models)
        is_late = runner.state().time_left <= 0
        timed = {trial.number for trial in finalists.named_finalists(runner.study) if is_complete or is_late}
        while True:
            chosen = {trial.number for trial in finalists.choose_finalists(runner.study, confirmation)}
            if chosen <= timed or runner.state().time_left <= 0:
                break
            timed |= chosen
            trials = [trial for trial in runner.study.trials if trial.runs or trial.number in timed]
            runner.save(retime_together(runner.study, trials, self.meter))
        study = runner.study
        for trial in study.trials:
            # A trial with fresh seeds stays a finalist, so that searching on never hides how many were compared.
            if trial.finalist != (finalist := bool(trial.runs) or trial.number in chosen & timed):
                study = study.with_trial(trial.number, finalist=finalist)
        runner.save(study)

    def _confirm(self, confirmation: ConfirmationPlan) -> None:
        self.runner.save(study := finalists.publish(self.runner.study, confirmation))
        self._run_phase("confirming", partial(train_all, finalists.confirmation_tasks(study, confirmation)))

    def _use_spare_time(self, confirmation: ConfirmationPlan) -> None:
        extended = confirmation
        while more := self.scheduler.more_seeds(extended, self._state()):
            self._confirm(extended := more)
        activity, is_confirmed = "using the time that is left", bool(self.runner.study.finals.seeds)
        if not is_confirmed:  # the best may change, so keep time to time it again
            reserve = self.scheduler.times.confirmation_seconds(replace(confirmation, seeds=0), self.runner.study)
            self._run_phase(activity, partial(self.scheduler.filling, reserve, promote=True))
            self._name_finalists(confirmation)
        if self.runner.study.in_state("complete"):  # otherwise even a screening could change the best
            self._run_phase(activity, partial(self.scheduler.filling, 0, promote=is_confirmed))

    def _require_a_best(self) -> None:
        if (study := self.runner.study).best or study.answer:
            return
        if any(trial.first_ms for trial in study.trials):
            raise InputError("Every trained model missed the budget when it was timed again. Raise --budget-ms.")
        if failed := study.in_state("failed"):
            raise RunError(f"No training within the budget succeeded: {failed[0].error}")
        first = duration(self.scheduler.times.first_score_seconds)
        raise InputError(
            f"No training finished within --time; the first takes about {first}. "
            "Allow more time, or lower --proxy-epochs."
        )

    def _remove_checkpoints(self, kept: Iterable[Trial]) -> None:
        """Delete the checkpoints of trials and pruning runs. Those of parents stay, for a search that is extended."""
        study = self.runner.study
        numbers = {*(trial.number for trial in kept), *self.runner.state().running}
        needing = [trial for trial in study.trials if trial.number in numbers or trial.state == "pending"]
        runs = {trial_tasks.pruning_run_file(study, trial.architecture).name for trial in needing if trial.prune}
        for file in list((study.folder / CHECKPOINTS).glob("*")):
            trial, run = TRIAL_CHECKPOINT.fullmatch(file.name), PRUNING_RUN.fullmatch(file.name)
            if (trial and int(trial[1]) not in numbers) or (run and run[1] not in runs):
                file.unlink()

    def _show_progress(self, activity: str) -> None:
        study = self.runner.study
        done = study.candidates - study.pending_candidates
        total = "" if math.isinf(self.plan.trials) else f"/{self.plan.max_candidates}"
        self.runner.show_progress(f"{done}{total} candidates, {activity}")


def _has_pending_stock(study: Study) -> bool:
    return any(trial.architecture.is_stock for trial in study.in_state("pending"))
