"""The scheduler alone. Time is a number that the tests pass in, and no process, file or clock is used."""

import heapq
import math
import random
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nasyolo.executors.base import Capacity
from nasyolo.latency import Cost
from nasyolo.search import SearchOptions, finalists
from nasyolo.search.plan import SearchPlan
from nasyolo.search.scheduler import Scheduler, train_all
from nasyolo.search.task import State
from nasyolo.search.time_model import SearchTimes, TimeModel
from nasyolo.space import parse_space
from nasyolo.study import Study, Trial
from nasyolo.study.records import Run
from nasyolo.training.length import Lengths

SPACE = parse_space("model: yolo11n\nimgsz: 64\nattention: {neck.out.*: [none, se, lka, cot, eca]}")
STOCK, *CANDIDATES = (architecture for _, architecture in SPACE)
COST = Cost(2, 2, 1, 1)


class Simulation:
    """Plays the driver's part. A training takes `pace` times what the time model expects."""

    def __init__(self, trials=None, seconds=math.inf, workers=1, pace=1.0, fails=lambda task: False):
        self.limit, self.workers, self.pace, self.fails = seconds, workers, pace, fails
        settings = SimpleNamespace(budget_ms=3, metric="map", seed=0, max_drop=1, max_size_mb=None, seeks_speed=False)
        self.study = Study(Path("nowhere"), settings, [(STOCK, COST)])
        self.add(STOCK)
        options = SearchOptions(space=Path(), budget_ms=3, trials=trials, deadline=seconds)
        plan = SearchPlan.of(options, SPACE, self.study, SimpleNamespace(lengths=Lengths(480, 480), own_models={}))
        self.model = TimeModel(Capacity(workers), epoch_seconds=1, scoring_seconds=0.1, fixed_seconds=0.3)
        times = SearchTimes(plan, self.model, COST)
        self.scheduler = Scheduler(plan, times, times.reserve_confirmation(self.study, seconds))
        self.now, self.running, self.free_at = 0.0, [], [0.0] * workers
        self.checkpoints, self.finished = set(), []

    def add(self, architecture):
        number = len(self.study.trials)
        trial = Trial(number=number, state="pending", architecture=architecture, variant=None, cost=COST, seed=0)
        self.study = replace(self.study, trials=[*self.study.trials, trial])

    @property
    def state(self):
        return State(
            study=self.study,
            time_left=self.limit - self.now,
            workers=self.workers,
            idle_workers=self.workers - len(self.running),
            running={task.key for *_, task, _ in self.running},
            ended={task.key for task in self.finished},
            checkpoints=frozenset(self.checkpoints),
            slowdown=self.pace,
            is_exhausted=self.study.candidates == len(CANDIDATES),
        )

    def run(self, phase):
        while step := phase(state := self.state):
            assert step.sample >= 0 and not {task.key for task in step.tasks} & state.running
            for task in step.tasks:
                needed = task.segment and (task.segment.resume or task.segment.inherit)
                assert not needed or needed in self.checkpoints
                seconds = self.pace * self.model.training_seconds(task.cost, task.epochs_to_run)
                heapq.heappush(self.free_at, end := max(self.now, heapq.heappop(self.free_at)) + seconds)
                heapq.heappush(self.running, (end, str(task.key), task, seconds))
            for architecture in CANDIDATES[self.study.candidates :][: step.sample]:
                self.add(architecture)
            if not step.sample:
                self.wait()
        self.running, self.free_at = [], [self.now] * self.workers

    def wait(self):
        self.now = min(self.now + 5, self.running[0][0])
        if self.now == self.running[0][0]:
            *_, task, seconds = heapq.heappop(self.running)
            score = random.Random(str(task.architecture)).uniform(20, 40) + task.seed / 10
            run = Run(seed=task.seed, epochs=task.epochs_at_end, seconds=seconds, metrics={"map": score})
            if self.fails(task):
                run = replace(run, metrics=None, error="broken")
            elif task.segment and task.segment.save:
                self.checkpoints.add(task.segment.save)
            self.study = task.record(self.study, run)
            self.finished.append(task)

    def search(self):
        self.run(self.scheduler.screening)
        self.run(self.scheduler.promotion)
        confirmation = self.scheduler.confirmation(self.state)
        for trial in finalists.choose_finalists(self.study, confirmation):
            self.study = self.study.with_trial(trial.number, finalist=True)
        while confirmation:
            self.run(partial(train_all, finalists.confirmation_tasks(self.study, confirmation)))
            confirmation = math.isfinite(self.limit) and self.scheduler.more_seeds(confirmation, self.state)
        return self.study


@settings(max_examples=15)
@given(st.integers(2, 30), st.integers(1, 12))
def test_every_trial_is_screened_once_from_one_parent_and_the_best_third_is_promoted(trials, workers):
    simulation = Simulation(trials, workers=workers)
    study = simulation.search()
    assert study.candidates == trials and not study.in_state("pending")
    names = [(task.name, task.epochs_at_end) for task in simulation.finished]
    assert len(set(names)) == len(names)
    assert sum(name.startswith("parent") for name, _ in names) == 1
    ranked = sorted(study.trials[1:], key=lambda trial: -study.score_of(trial.screening))
    assert {trial.state for trial in [study.trials[0], *ranked[: math.ceil(trials / 3)]]} == {"complete"}
    assert list(study.finals.seeds) == [1, 2, 3]


@settings(max_examples=8)
@given(st.integers(400, 900), st.integers(1, 3), st.floats(0.5, 1.2))
def test_a_time_limit_is_used_and_kept_and_leaves_room_to_confirm(seconds, workers, pace):
    simulation = Simulation(seconds=seconds, workers=workers, pace=pace)
    study = simulation.search()
    simulation.run(partial(simulation.scheduler.filling, 0, promote=True))
    assert len(study.finals.seeds) >= 3
    assert 0.85 * seconds < simulation.now <= seconds or simulation.state.is_exhausted


def test_the_opening_is_sampled_before_anything_trains():
    simulation = Simulation(24)
    step = simulation.scheduler.screening(simulation.state)
    assert (step.sample, list(step.tasks)) == (8, [])
    assert simulation.scheduler.screening(simulation.state) == step


@pytest.mark.parametrize("phase", ["screening", "promotion"])
def test_nothing_starts_once_the_time_is_up(phase):
    simulation = Simulation(9)
    simulation.run(simulation.scheduler.screening)
    simulation.add(CANDIDATES[-1])
    decide = getattr(simulation.scheduler, phase)
    assert decide(simulation.state).tasks
    assert decide(replace(simulation.state, time_left=0)) is None


def test_a_failed_promotion_gives_its_place_to_the_next_trial():
    sound = Simulation(9).search()
    leader = max(sound.trials[1:], key=sound.score_of).number
    study = Simulation(9, fails=lambda task: task.key == leader and task.epochs_at_end == task.epochs).search()
    assert study.trials[leader].state == "failed"
    assert len(study.in_state("complete")) == len(sound.in_state("complete"))


def test_a_lost_parent_is_trained_once_for_screenings_and_promotions_alike():
    simulation = Simulation(9, workers=12)
    simulation.run(simulation.scheduler.screening)
    simulation.study = simulation.study.with_trial(0, state="stopped")
    simulation.add(CANDIDATES[-1])
    simulation.checkpoints.clear()
    for phase in (simulation.scheduler.screening, partial(simulation.scheduler.filling, 0, promote=True)):
        assert [task.name.partition(":")[0] for task in phase(simulation.state).tasks] == ["parent"]


def test_a_lost_checkpoint_is_trained_again():
    simulation = Simulation(9)
    simulation.run(simulation.scheduler.screening)
    simulation.checkpoints.clear()
    [parent] = simulation.scheduler.promotion(simulation.state).tasks
    assert parent.name.startswith("parent")
    simulation.run(simulation.scheduler.promotion)
    assert all(task.segment.resume is None for task in simulation.finished[-3:])
    assert len(simulation.study.in_state("complete")) >= 4
