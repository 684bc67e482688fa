"""Runs a search: screens candidates as workers fall free, trains the promising ones on, and confirms the finalists."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from nasyolo.families.shape import STOCK
from nasyolo.search.finalists import Finalists
from nasyolo.search.intake import Intake
from nasyolo.search.legs import Legs, name_of
from nasyolo.search.prefetch import MOST_BATCH, OPENING_TRIALS, Prefetch
from nasyolo.search.runner import Runner
from nasyolo.search.search_plan import TIMING_SECONDS, ConfirmationPlan, SearchPlan
from nasyolo.search.task import Task
from nasyolo.search.yours import unscored_models
from nasyolo.study import Trial
from nasyolo.study.exports import write_architectures
from nasyolo.study.intervals import MOST_SEEDS
from nasyolo.utils.errors import InputError, RunError
from nasyolo.utils.observer import duration

# On the time that is set aside for later phases.
SAFETY, MOST_SLOWDOWN = 1.1, 1.3
# Candidates that turn out too slow for the time left wait for the next run.
MOST_WAITING = 3


class Search(Runner):
    plan: SearchPlan
    _phase = "screening"

    @cached_property
    def intake(self) -> Intake:
        return Intake(self.plan, self.ledger, self.observer)

    @cached_property
    def legs(self) -> Legs:
        return Legs(self.plan, self.ledger)

    def run(self) -> None:
        finalists = Finalists(self.plan, self.ledger)
        # What an earlier run left of its confirmation goes before any new candidate.
        begun = any(trial.runs for trial in self.ledger.study.trials)
        left_over = finalists.missing_runs(self.plan.confirming_within(math.inf)) if begun else []
        self._enter("confirming", left_over)
        self._enter("screening", unscored_models(self.plan, self.ledger, self.observer))
        cut_short = self._screen()
        cut_short |= self._promote()
        confirming = self.plan.confirming_within(self.time_left() / self.slowdown, self.ledger.study)
        self.report("timing the finalists")
        finalists.settle(confirming, self.time_left)
        self._require_a_score()
        tried = {task.key for task in left_over}
        self._enter("confirming", [task for task in finalists.missing_runs(confirming) if task.key not in tried])
        if math.isinf(self.plan.trials):  # --time alone sets its length, so the estimates' slack is still to use
            self._add_seeds(finalists, confirming)
            self._add_trials(finalists, confirming)
        if cut_short or self.time_left() <= 0:
            self.observer.notice("The time is up. The same command goes on from here.")

    def tally(self) -> str:
        total = "" if math.isinf(self.plan.trials) else f"/{self.plan.most_candidates}"
        return f"{self.ledger.study.candidates - self._pending_candidates()}{total} candidates"

    def seconds_to_come(self) -> float:
        if math.isinf(self.plan.trials) and not self.intake.is_exhausted:
            return self.time_left()
        if self._phase != "screening":
            return self._confirming_seconds() if self._phase == "finishing" else 0
        wanted = max(0, self.plan.most_candidates - self.ledger.study.candidates)
        return wanted * self.slowdown * self.plan.candidate_seconds + self._closing_seconds()

    def _enter(self, phase: str, tasks: Sequence[Task]) -> None:
        self._phase = phase
        self.train(tasks, phase, sparing=self._spared_seconds)

    def _screen(self) -> bool:
        """True if the time ended it."""
        self.intake.add_baselines()
        while not self.must_stop(self._spared_seconds):
            if count := self._pacing.batch(self._room()):
                self._add_candidates(min(count, self._most_new()))
            study, room = self.ledger.study, self._room()
            if room and not study.scored and self._pending_candidates() < OPENING_TRIALS:
                continue
            if not (pending := study.in_state("pending")) and not room:
                return not self.intake.is_exhausted and study.candidates < self.plan.trials
            self._start_legs(self._in_order(pending), self.legs.screening)
            self._occupy_idle_workers(room)
            self.attend("screening", 0) if room else self.attend("screening")
        self.abandon()
        return True

    def _promote(self) -> bool:
        """True if the time ended it."""
        self._phase = "finishing"
        # A failure frees a place for the next in line.
        while (trials := self.legs.to_finish()) and not self.must_stop(self._spared_seconds):
            self._start_legs(trials, self.legs.finishing)
            self.attend("finishing")
        self.abandon()
        self.legs.remove_checkpoints(keep_promising=bool(trials))
        return bool(trials)

    def _add_seeds(self, finalists: Finalists, confirming: ConfirmationPlan) -> None:
        """The clock decides how many, and never the scores, so the intervals hold."""
        seeds = confirming.seeds
        while self.plan.options.confirm is None and seeds and (each := finalists.seed_seconds()):
            seeds = max(seeds, len(self.ledger.study.finals.seeds))
            more = range(MOST_SEEDS - seeds, 0, -1)
            if not (
                count := next((n for n in more if SAFETY * self.plan.wall_seconds(each * n) < self.time_left()), 0)
            ):
                return
            seeds += math.ceil(count / 2)  # and then again, with a fresher estimate
            self._enter("confirming", finalists.missing_runs(replace(confirming, seeds=seeds)))

    def _add_trials(self, finalists: Finalists, confirming: ConfirmationPlan) -> None:
        self._phase = "filling"
        if not (is_confirmed := bool(self.ledger.study.finals.seeds)):  # the best may change, and be timed again
            self._fill(self.plan.confirming_seconds(replace(confirming, seeds=0), self.ledger.study), finishing=True)
            finalists.settle(confirming, self.time_left)
        if self.ledger.study.in_state("complete"):  # or a screening could change the best too
            self._fill(0, finishing=is_confirmed)
        self.legs.remove_checkpoints(keep_promising=bool(self.legs.to_finish()))

    def _fill(self, spared: float, *, finishing: bool) -> None:
        """With whatever can still end in time: promising trials train on, and new ones are screened."""
        while (left := self.time_left() - spared) > 0:
            self._start_within(left, self.legs.to_finish() if finishing else [], self.legs.finishing)
            self._start_within(left, pending := self.ledger.study.in_state("pending"), self.legs.screening)
            prefetch = self._pacing
            has_time = prefetch.intake_seconds + prefetch.screening_seconds < left and not self.intake.is_exhausted
            if self.idle_workers > 0 and has_time and len(pending) - len(self.open) < MOST_WAITING:
                self._add_candidates(min(self.idle_workers, MOST_BATCH))
            elif self.open:
                self.attend("using the time that is left")
            else:
                break
        self.abandon()

    def _start_within(self, seconds: float, trials: Sequence[Trial], segment: Callable[[Trial], Task]) -> None:
        def fits(trial: Trial) -> bool:
            return self.slowdown * self.plan.expected_seconds(trial.cost, segment(trial).epochs_to_run) < seconds

        if (idle := self.idle_workers) > 0:
            self._start_legs(
                [trial for trial in trials if not self.is_taken_up(trial.number) and fits(trial)][:idle], segment
            )

    def _add_candidates(self, count: int) -> None:
        self.report("timing candidates")
        for trial in self.intake.add_candidates(count):
            if trial.state == "over_budget":
                self.announce(name_of(trial), trial.cost, "over the budget, not trained")
        self.legs.remove_checkpoints(keep_promising=True, in_use=self.open)
        write_architectures(self.ledger.study)

    def _start_legs(self, trials: Sequence[Trial], segment: Callable[[Trial], Task]) -> None:
        """Or first their parents."""
        trials = [trial for trial in trials if not self.is_taken_up(trial.number)]
        ready = [trial for trial in trials if self.legs.can_start(trial, self.is_taken_up)]
        self.start([*self.legs.parents(trials), *map(segment, ready)])

    def _occupy_idle_workers(self, room: int) -> None:
        """While candidates are lacking, the most promising so far train on. Most of them would have done so later."""
        lead = self._pacing.lead
        if (idle := self.idle_workers + min(room, lead)) > 0 and (lead or not room):
            waiting = [trial for trial in self.legs.to_finish() if not self.is_taken_up(trial.number)]
            self._start_legs(waiting[:idle], self.legs.finishing)

    @property
    def _pacing(self) -> Prefetch:
        lengths = [trial.screening.seconds for trial in self.ledger.study.scored[-50:] if trial.screening]
        seconds = statistics.fmean(lengths) if lengths else self.plan.screening_seconds
        return Prefetch(max(1, self.workers.count), seconds, self.intake.seconds_each, self.plan.trials)

    def _room(self) -> int:
        """How many more candidates should be under way."""
        study = self.ledger.study
        room = self._pacing.shortage(len(study.in_state("pending")))
        if not study.scored:
            room = max(room, OPENING_TRIALS - self._pending_candidates())
        return max(0, min(room, self._most_new())) if room > 0 else 0

    def _most_new(self) -> int:
        """That the space, --trials and --time allow for now."""
        plan, study, pending = self.plan, self.ledger.study, self._pending_candidates()
        wanted = 0 if self.intake.is_exhausted else plan.trials - study.candidates
        if math.isinf(self.time_left()):
            return int(wanted)
        # The pending ones have been timed already, and the last screening has no others to share its time with.
        committed = pending * (plan.candidate_seconds - TIMING_SECONDS)
        committed += plan.screening_seconds * (1 - 1 / plan.machines.count)
        spare = (self.time_left() - self._spared_seconds()) / self.slowdown - committed
        affordable = spare // plan.candidate_seconds
        if not study.scored:  # the opening leaves at least half of the time to informed choices
            affordable = (affordable - pending) // 2
        least = min(plan.machines.count, OPENING_TRIALS) - study.candidates
        return int(min(wanted, max(affordable, least)))

    def _require_a_score(self) -> None:
        if self.ledger.study.best is None:
            if any(trial.first_ms for trial in self.ledger.study.trials):
                raise InputError("Every trained model missed the budget when it was timed again. Raise --budget-ms.")
            if failed := self.ledger.study.in_state("failed"):
                raise RunError(f"No training within the budget succeeded: {failed[0].error}")
            raise InputError(
                f"No training finished within --time; the first takes about {duration(self.plan.first_seconds)}. "
                "Allow more time, or lower --proxy-epochs."
            )

    def _spared_seconds(self) -> float:
        later = {"screening": self._closing_seconds, "finishing": self._confirming_seconds}
        return SAFETY * later[self._phase]() if self._phase in later else 0

    def _confirming_seconds(self) -> float:
        # If trainings prove much slower than planned, a smaller confirmation must leave the search some time.
        return min(self.slowdown, MOST_SLOWDOWN) * self.plan.confirming_seconds(self.plan.confirming)

    def _closing_seconds(self) -> float:
        """What the search would still need if it screened no more."""
        finishing = [self.plan.leg_seconds(trial.cost)[2] for trial in self.legs.to_finish()]
        return self.slowdown * self.plan.wall_seconds(finishing) + self._confirming_seconds()

    def _in_order(self, trials: list[Trial]) -> list[Trial]:
        """Slowest stock model first, each followed by its candidates, so that a search cut short can compare.

        Other shapes are compared with the slowest.
        """

        def place(trial: Trial) -> tuple[float, bool, float]:
            each = trial.architecture
            rival = self.plan.stock_cost(each) if each.shape == STOCK else self.plan.typical_cost
            return -rival.latency_ms, not each.is_stock, -trial.cost.latency_ms

        return sorted(trials, key=place)

    def _pending_candidates(self) -> int:
        return sum(not trial.architecture.is_stock for trial in self.ledger.study.in_state("pending"))
