"""Decides what to train next. Every function here is pure: it uses no clock, file or process.

A phase is a function from a State to the next Step, or to None once the phase is over. `driver` runs them in order.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from nasyolo.search import trial_tasks
from nasyolo.search.plan import ConfirmationPlan, SearchPlan, stock_cost
from nasyolo.search.prefetch import MAX_BATCH, OPENING_TRIALS, Prefetch
from nasyolo.search.task import State, Step, Task
from nasyolo.search.time_model import TIMING_SECONDS, SearchTimes
from nasyolo.study import Study, Trial
from nasyolo.study.intervals import MAX_SEEDS

# Factors on the time that is reserved for later phases.
SAFETY, MAX_SLOWDOWN = 1.1, 1.3
# At the end of a search, at most this many candidates are sampled and then found too slow for the time left.
MAX_WAITING = 3

Phase = Callable[[State], Step | None]


def train_all(tasks: Sequence[Task], state: State, seconds_after: float = 0) -> Step | None:
    """The phase that runs a fixed list of tasks, each once."""
    waiting = [task for task in tasks if task.key not in state.running and task.key not in state.ended]
    return Step(waiting, seconds_after=seconds_after) if (waiting or state.running) and state.time_left > 0 else None


@dataclass(frozen=True)
class Scheduler:
    plan: SearchPlan
    times: SearchTimes
    reserved: ConfirmationPlan  # the earlier phases leave time for this

    def screening(self, state: State) -> Step | None:
        """Sample candidates as workers fall idle, and train each up to the first rung."""
        study, closing = state.study, self._closing_seconds(state)
        pending, room = study.in_state("pending"), self._room(state, closing)
        if self._must_stop(state, closing) or not (pending or room):
            return None
        prefetch = self._prefetch(state)
        sample = min(prefetch.batch(room), self._max_new(state, closing))
        unsampled = max(0, self.plan.max_candidates - study.candidates) * state.slowdown * self.times.candidate_seconds
        step = Step((), sample, unsampled + closing if self.plan.trials < math.inf or state.is_exhausted else math.inf)
        if room and not study.scored and study.pending_candidates < OPENING_TRIALS:
            return step  # the opening's candidates are timed before any training disturbs the machine
        pending.sort(key=lambda trial: _priority(study, trial))
        tasks = trial_tasks.next_tasks(self.plan, state, pending)
        # While the sampler lags behind, idle workers train promising trials that would mostly be promoted later.
        lacking = max(0, room - sample)
        idle = state.idle_workers - len(tasks) - sample + min(lacking, prefetch.lead)
        if idle > 0 and (prefetch.lead or not lacking):
            waiting = [trial for trial in trial_tasks.promoted(self.plan, study) if trial.number not in state.running]
            tasks = trial_tasks.next_tasks(self.plan, state, pending + waiting[:idle])
        return replace(step, tasks=tasks)

    def promotion(self, state: State) -> Step | None:
        """Train the stock models and the promising candidates up to the last rung."""
        trials, confirming = trial_tasks.promoted(self.plan, state.study), self._confirming_seconds(state)
        if not trials or self._must_stop(state, confirming):
            return None
        return Step(trial_tasks.next_tasks(self.plan, state, trials), seconds_after=confirming)

    def confirmation(self, state: State) -> ConfirmationPlan:
        """Choose the best confirmation that fits the time left."""
        return self.times.confirmation_within(state.time_left / state.slowdown, state.study)

    def more_seeds(self, confirmation: ConfirmationPlan, state: State) -> ConfirmationPlan | None:
        """Extend a finished confirmation. The time left decides and never the scores, so the intervals stay valid."""
        if not (self.plan.adds_seeds and confirmation.seeds and state.study.finals.members):
            return None
        rows, seeds = state.study.confirmation.rows.values(), max(confirmation.seeds, len(state.study.finals.seeds))
        one_seed = [statistics.median(run.seconds for run in row.trials) for row in rows]
        for count in range(MAX_SEEDS - seeds, 0, -1):
            if SAFETY * self.times.model.wall_seconds(one_seed * count) < state.time_left:
                return replace(confirmation, seeds=seeds + math.ceil(count / 2))  # half, then ask again
        return None

    def filling(self, reserve: float, state: State, *, promote: bool) -> Step | None:
        """Use the last of the time, less `reserve` seconds, on whatever can still end within it."""
        if (left := state.time_left - reserve) <= 0:
            return None
        pending, prefetch = state.study.in_state("pending"), self._prefetch(state)
        promoted = trial_tasks.promoted(self.plan, state.study) if promote else []
        tasks = [
            task
            for task in trial_tasks.next_tasks(self.plan, state, promoted + pending)
            if state.slowdown * self.times.model.training_seconds(task.cost, task.epochs_to_run) < left
        ][: max(0, state.idle_workers)]
        can_sample = prefetch.sampling_seconds + prefetch.screening_seconds < left and not state.is_exhausted
        waiting = _trainings(state.study) - len(state.running) - len(tasks)
        sample = min(state.idle_workers - len(tasks), MAX_BATCH) if can_sample and waiting < MAX_WAITING else 0
        is_timing = can_sample and trial_tasks.next_to_time(state)
        return Step(tasks, max(0, sample), math.inf) if tasks or sample > 0 or state.running or is_timing else None

    def has_work_left(self, state: State) -> bool:
        study = state.study
        wants_candidates = not state.is_exhausted and study.candidates < self.plan.trials
        return bool(wants_candidates or study.in_state("pending") or trial_tasks.promoted(self.plan, study))

    def _must_stop(self, state: State, later_seconds: float) -> bool:
        """Later phases get their time only once a candidate has a score."""
        has_candidate = any(not trial.architecture.is_stock for trial in state.study.scored)
        return state.time_left <= SAFETY * later_seconds * has_candidate

    def _prefetch(self, state: State) -> Prefetch:
        recent = [trial.screening.seconds for trial in state.study.scored[-50:] if trial.screening]
        seconds = statistics.fmean(recent) if recent else self.times.screening_seconds
        return Prefetch(max(1, state.workers), seconds, state.sampling_seconds, self.plan.trials)

    def _room(self, state: State, closing_seconds: float) -> int:
        """Return how many more candidates should be pending."""
        room = self._prefetch(state).shortage(_trainings(state.study))
        if not state.study.scored:
            room = max(room, OPENING_TRIALS - state.study.pending_candidates)
        return max(0, min(room, self._max_new(state, closing_seconds)))

    def _max_new(self, state: State, closing_seconds: float) -> int:
        """Return how many more candidates the space, --trials and --time allow for now."""
        study, times, workers = state.study, self.times, self.times.model.capacity.workers
        wanted, pending = 0 if state.is_exhausted else self.plan.trials - study.candidates, study.pending_candidates
        if math.isinf(state.time_left):
            return int(max(0, wanted))
        # Pending trials have been timed already, and the last screening has no others to share its time with.
        committed = pending * (times.candidate_seconds - TIMING_SECONDS) + times.screening_seconds * (1 - 1 / workers)
        from_start = (times.segment_seconds(trial.cost) for trial in study.in_state("pending") if trial.from_start)
        committed += sum(parent + promotion for parent, _, promotion in from_start) / workers
        spare = (state.time_left - SAFETY * closing_seconds) / state.slowdown - committed
        affordable = spare // times.candidate_seconds
        if not study.scored:  # the opening leaves at least half of the time to informed choices
            affordable = (affordable - pending) // 2
        return int(max(0, min(wanted, max(affordable, min(workers, OPENING_TRIALS) - study.candidates))))

    def _confirming_seconds(self, state: State) -> float:
        # If trainings prove much slower than planned, a smaller confirmation must leave the search some time.
        seconds = self.times.confirmation_seconds(self.reserved, state.study, typical=True)
        return min(state.slowdown, MAX_SLOWDOWN) * seconds

    def _closing_seconds(self, state: State) -> float:
        """Return the time that the search would still need if it screened nothing more."""
        lengths = [self.times.segment_seconds(trial.cost)[2] for trial in trial_tasks.promoted(self.plan, state.study)]
        return state.slowdown * self.times.model.wall_seconds(lengths) + self._confirming_seconds(state)


def _trainings(study: Study) -> int:
    """Return how many workers the pending trials can keep busy. Those that wait for one pruning run keep one."""
    return len({t.architecture.unpruned() if t.architecture.prune else t.number for t in study.in_state("pending")})


def _priority(study: Study, trial: Trial) -> tuple[float, bool, bool, float]:
    """Put the slowest stock model first, each followed by its candidates, so that a search cut short can compare."""
    form = trial.architecture
    rival = stock_cost(study, form) if form.has_stock_shape else study.reference_cost
    # Pruning runs keep the order in which they were proposed.
    return -rival.latency_ms, not form.is_stock, not trial.from_start, 0 if form.prune else -trial.cost.latency_ms
