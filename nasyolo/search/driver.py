"""Runs a search in waves: time a batch of candidates while nothing trains, then train those that fit."""

import math
import shutil
import time
from collections.abc import Sequence

from nasyolo.data.cache import TrainingData
from nasyolo.errors import InputError, RunError
from nasyolo.observer import Observer, duration
from nasyolo.search.ledger import Ledger, open_ledger
from nasyolo.search.plan import Plan
from nasyolo.search.proposer import RANDOM_TRIALS, Proposal, Proposer
from nasyolo.search.workers import Failure, Work, Workers
from nasyolo.space import Architecture, Size
from nasyolo.space.words import headline
from nasyolo.study import Study, Trial
from nasyolo.training.job import Outcome, run_job

IMAGE_CACHE = ".images"
# Give up on a space once this many candidates in a row have missed the budget.
MOST_MISSES = 60
MOST_FAILURES = 4
TIMED_TOGETHER = 8


def run_search(plan: Plan, observer: Observer, work: Work = run_job) -> Study:
    with open_ledger(plan.study, plan.space, plan.options.space) as ledger:
        try:
            with Workers(plan.workers, plan.threads, work) as workers:
                Driver(plan, ledger, workers, observer).run()
        finally:
            shutil.rmtree(plan.study.folder / IMAGE_CACHE, ignore_errors=True)
        return ledger.study


class Driver:
    def __init__(self, plan: Plan, ledger: Ledger, workers: Workers, observer: Observer) -> None:
        self.plan, self.ledger, self.workers, self.observer = plan, ledger, workers, observer
        self.proposer = Proposer(plan.space, plan.open_forms, plan.inputs.seed)
        self._data: dict[Size, TrainingData] = {}
        self._start = time.monotonic()
        # The expected seconds of training that this run has done of each trial.
        self._done: dict[int, float] = {}

    def run(self) -> None:
        self._add_baselines()
        more = True
        while self._time_left() > 0:
            more = more and self._fill_wave()
            if not (wave := self.ledger.study.in_state("pending")):
                break
            self._train(wave)
        study = self.ledger.study
        if self._time_left() <= 0 or (more and self._candidates() < self.plan.trials):
            self.observer.notice("The time is up. The same command goes on from here.")
        if study.best is None:
            if failed := study.in_state("failed"):
                raise RunError(f"No training within the budget succeeded: {failed[0].error}")
            raise InputError(
                f"No training finished within --time; one takes about {duration(self.plan.typical_seconds)}. "
                "Allow more time, or lower --proxy-epochs."
            )

    def _time_left(self) -> float:
        deadline = self.plan.options.deadline
        return math.inf if deadline is None else deadline - time.monotonic()

    def _candidates(self) -> int:
        return sum(t.state != "over_budget" and not t.architecture.is_stock for t in self.ledger.study.trials)

    def _add_baselines(self) -> None:
        """Each model's slowest form that fits is trained, and its first that does not is recorded."""
        study, plan = self.ledger.study, self.plan
        for model in plan.space.models:
            timed = [(form, cost) for form, cost in study.survey if form.model == model and form.is_stock]
            for fitting in (True, False):
                nearest = next((form for form, cost in timed if study.fits(cost) == fitting), None)
                for form in plan.space.stock_forms():
                    if nearest and form.deployed_identity == nearest.deployed_identity:
                        self._add_stock(form)

    def _add_stock(self, form: Architecture) -> None:
        study, plan = self.ledger.study, self.plan
        if all(trial.architecture != form for trial in study.trials):
            [cost] = plan.meter.measure([form], plan.reference)
            # The reference fits the budget unless no stock model does, and then it is the fastest.
            is_reference = form.deployed_identity == plan.reference.deployed_identity
            self.ledger.add(self.proposer.stock(form), cost, to_train=study.fits(cost) or is_reference)

    def _wave_room(self) -> int:
        """How many more candidates this wave takes."""
        plan, pending = self.plan, len(self.ledger.study.in_state("pending"))
        # TPE needs results to learn from, so the random start goes in one wave, and later waves are short.
        size = 2 * plan.workers if self.ledger.study.in_state("complete") else RANDOM_TRIALS
        rounds = min(math.ceil(size / plan.workers), max(0.0, self._time_left() / plan.typical_seconds))
        room = int(rounds) * plan.workers - pending
        wanted = plan.trials - self._candidates()
        # A last wave too small to occupy the workers is better joined to this one.
        return int(wanted if wanted - room < plan.workers and math.isinf(self._time_left()) else min(room, wanted))

    def _fill_wave(self) -> bool:
        """False once the space has nothing more to offer."""
        misses = 0
        while (room := self._wave_room()) > 0:
            self._report("timing candidates")
            seen = {trial.architecture.identity for trial in self.ledger.study.trials}
            proposals = self.proposer.propose(min(room, TIMED_TOGETHER), self.ledger.history, seen)
            if not proposals:
                self.observer.notice("The space has no further candidate that could fit the budget.")
                return False
            misses = 0 if self._admit(proposals) else misses + len(proposals)
            if misses >= MOST_MISSES:
                self.observer.notice(f"The last {misses} candidates all missed the budget, so no more are tried.")
                return False
        return True

    def _admit(self, proposals: Sequence[Proposal]) -> bool:
        costs = self.plan.meter.measure([proposal.architecture for proposal in proposals], self.plan.reference)
        for proposal, cost in zip(proposals, costs, strict=True):
            fits = self.ledger.study.fits(cost)
            if fits or proposal.architecture.is_stock:
                self._add_stock(proposal.architecture.stock())
            if not proposal.architecture.is_stock:
                trial = self.ledger.add(proposal, cost, to_train=fits)
                if not fits:
                    self._announce(trial, "over the budget, not trained")
        return any(map(self.ledger.study.fits, costs))

    def _train(self, wave: list[Trial]) -> None:
        plan = self.plan
        # Stock first, so that a search cut short has its baselines; then the longest, so that workers end together.
        wave.sort(key=lambda trial: (not trial.architecture.is_stock, -self._expected(trial)))
        self._report("decoding images")
        jobs = {
            trial.number: plan.inputs.job(each, self._decoded(each.imgsz), plan.proxy_epochs(each))
            for trial in wave
            for each in [trial.architecture]
        }
        failures: dict[int, str] = {}
        for number, news in self.workers.run(jobs, plan.options.deadline):
            self._done[number] = self._expected(self.ledger.study.trials[number]) * (
                news if isinstance(news, float) else 1
            )
            if isinstance(news, Outcome):
                trial = self.ledger.finish(number, state="complete", epochs=jobs[number].epochs, **vars(news))
                self._announce(trial, f"{trial.map:.1f} mAP")
            elif isinstance(news, Failure):
                failures[number] = news.reason
                self._announce(self.ledger.study.trials[number], f"failed: {news.reason}")
            # Until one training succeeds the fault may be the machine's, so the trials stay open for the next run.
            if self.ledger.study.in_state("complete"):
                while failures:
                    failed, reason = failures.popitem()
                    self.ledger.finish(failed, state="failed", error=reason)
            elif len(failures) == min(MOST_FAILURES, len(jobs)):
                raise RunError(f"Every training so far has failed: {failures[number]}")
            self._report("training")

    def _decoded(self, size: Size) -> TrainingData:
        if size not in self._data:
            self._data[size] = TrainingData.decoded(
                self.plan.inputs.dataset, size, self.plan.study.folder / IMAGE_CACHE
            )
        return self._data[size]

    def _expected(self, trial: Trial) -> float:
        return self.plan.expected_seconds(trial.architecture, trial.cost)

    def _announce(self, trial: Trial, outcome: str) -> None:
        self.observer.notice(
            f"trial {trial.number}: {headline(trial.architecture)}, {trial.cost.latency_ms:.2f} ms, {outcome}"
        )

    def _report(self, activity: str) -> None:
        plan, pending = self.plan, self.ledger.study.in_state("pending")
        elapsed, done = time.monotonic() - self._start, sum(self._done.values())
        to_do = sum(self._expected(trial) - self._done.get(trial.number, 0) for trial in pending)
        to_do += max(0, plan.trials - self._candidates()) * plan.typical_seconds
        # The plan's pace counts for a few trainings, and the pace seen so far for the rest.
        prior = 2 * plan.typical_seconds
        left = max(0, min(self._time_left(), to_do * (elapsed + prior) / (done + prior * plan.workers)))
        trained = self._candidates() - sum(not trial.architecture.is_stock for trial in pending)
        total = "" if math.isinf(plan.trials) else f"/{plan.trials}"
        self.observer.progress(f"{trained}{total} candidates done, {activity}", elapsed / (elapsed + left + 1e-9), left)
