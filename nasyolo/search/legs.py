"""The trainings that take a trial up the ladder, and the checkpoints between them."""

import hashlib
import math
import re
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from nasyolo.families.shape import STOCK
from nasyolo.search.ledger import Ledger
from nasyolo.search.rungs import PROMOTED_SHARE, RESHAPED_CREDIT, Rungs, promoted, shortfalls
from nasyolo.search.search_plan import SearchPlan
from nasyolo.search.task import Task
from nasyolo.space import Architecture, Recipe
from nasyolo.space.words import headline
from nasyolo.study import Study, Trial
from nasyolo.study.records import Run
from nasyolo.study.study import CHECKPOINTS
from nasyolo.training import length
from nasyolo.training.schedule import Segment
from nasyolo.utils.files import HIDDEN

# Later trials may still lift one just outside the promoted share into it.
KEPT_SHARE = 0.5
# A trial's checkpoint, or a draft of it.
TRIAL_FILE = re.compile(rf"(?:{re.escape(HIDDEN)}\w+-)?trial(\d+)\.safetensors")


def name_of(trial: Trial) -> str:
    return f"trial {trial.number}: {trial.headline}"


class Legs:
    def __init__(self, plan: SearchPlan, ledger: Ledger) -> None:
        self.plan, self.ledger, self.ladder = plan, ledger, Rungs()
        self.folder = plan.study.folder / CHECKPOINTS
        self._ranked: tuple[Study | None, list[Trial]] = None, []  # it is asked far more often than it changes

    def parents(self, trials: Sequence[Trial]) -> list[Task]:
        """Those that these trials start from, and that are not on disk."""
        parents = dict.fromkeys(
            self.plan.parent_of(trial.architecture) for trial in trials if self._inherited(trial.architecture)
        )
        return [
            Task(
                key=self._parent_file(parent),
                name=f"parent: {headline(parent)}",
                architecture=parent,
                cost=self.plan.stock_cost(parent),
                epochs=self.plan.epochs(parent),
                seed=self.plan.inputs.seed,
                segment=self.ladder.parent(*self._length(parent), self._parent_file(parent)),
                record=partial(self._record_parent, parent),
            )
            for parent in parents
            if not self._parent_file(parent).exists()
        ]

    def screening(self, trial: Trial) -> Task:
        each = trial.architecture
        segment = self._ladder(each).screening(*self._length(each), self._inherited(each), self._own_file(trial))
        return self._task(trial, segment, "stopped")

    def finishing(self, trial: Trial) -> Task:
        each, own = trial.architecture, self._own_file(trial)
        segment = self._ladder(each).finishing(
            *self._length(each), self._inherited(each), own if own.exists() else None
        )
        return self._task(trial, segment, "complete")

    def can_start(self, trial: Trial, is_unsettled: Callable[[Hashable], bool]) -> bool:
        parent = self._inherited(trial.architecture)
        return parent is None or (parent.exists() and not is_unsettled(parent))

    def to_finish(self) -> list[Trial]:
        """Every stock model, and the candidates that could still reach the front. The best stock one leads."""
        if (study := self.ledger.study) is not self._ranked[0]:
            waiting = (trial for trial in self._nearest() if trial.state == "stopped")
            self._ranked = (
                study,
                sorted(waiting, key=lambda trial: (trial is not study.baseline, -study.score_of(trial))),
            )
        return self._ranked[1]

    def remove_checkpoints(self, *, keep_promising: bool, in_use: Container[Hashable] = ()) -> None:
        """The parents stay, for a search that is extended."""
        planned = 0 if math.isinf(self.plan.trials) else math.ceil(KEPT_SHARE * self.plan.trials)
        kept = [t for t in self._nearest(planned, KEPT_SHARE) if t.state == "stopped"] if keep_promising else []
        kept += [trial for trial in self.ledger.study.trials if trial.number in in_use]
        numbers = {trial.number for trial in kept}
        for file in list(self.folder.glob("*trial*")):
            if (match := TRIAL_FILE.fullmatch(file.name)) and int(match[1]) not in numbers:
                file.unlink()

    def _nearest(self, least: int = 0, share: float = PROMOTED_SHARE) -> list[Trial]:
        """By first timings and first scores, so that the answer changes only when there are new trials."""
        study = self.ledger.study
        screened = {t.number: study.score_of(t.screening) for t in study.scored if t.screening}
        trials, scores = [study.trials[number] for number in screened], list(screened.values())
        gaps = shortfalls([trial.first_ms or trial.cost.latency_ms for trial in trials], scores)
        own = [index for index, trial in enumerate(trials) if not trial.architecture.is_stock]
        chosen = promoted([gaps[i] for i in own], [scores[i] for i in own], max(least, self.plan.most_finalists), share)
        return [trial for trial in trials if trial.architecture.is_stock] + [trials[own[index]] for index in chosen]

    def _task(self, trial: Trial, segment: Segment, state: str) -> Task:
        return Task(
            key=trial.number,
            name=name_of(trial),
            architecture=trial.architecture,
            cost=trial.cost,
            epochs=self.plan.epochs(trial.architecture),
            seed=trial.seed,
            segment=segment,
            record=partial(self._record, trial, state),
        )

    def _record(self, trial: Trial, state: str, run: Run) -> None:
        if run.error:
            self.ledger.update(trial.number, state="failed", error=run.error)
        else:
            total = vars(replace(run, seconds=trial.seconds + run.seconds))
            self.ledger.update(trial.number, state=state, screening=trial.screening or run, **total)

    def _record_parent(self, parent: Architecture, run: Run) -> None:
        if not run.error:
            return
        self._parent_file(parent).unlink(missing_ok=True)  # it may have failed after saving
        for trial in [*self.ledger.study.in_state("pending"), *self.to_finish()]:
            if self._inherited(trial.architecture) == self._parent_file(parent):
                self.ledger.update(trial.number, state="failed", error=f"in its stock parent, {run.error}")

    def _length(self, architecture: Architecture) -> tuple[Recipe, int]:
        recipe = self.plan.inputs.full_recipe(architecture.recipe)
        return recipe, length.steps_in(self.plan.epochs(architecture), recipe, self.plan.inputs.images)

    def _inherited(self, architecture: Architecture) -> Path | None:
        """A block that would upset a trained parent, or a level that it lacks, has no time to catch up with it."""
        suits = architecture.blocks_start_idle and architecture.shape.levels.low >= STOCK.levels.low
        return self._parent_file(architecture) if suits else None

    def _ladder(self, architecture: Architecture) -> Rungs:
        return self.ladder if architecture.shape == STOCK else replace(self.ladder, credited=RESHAPED_CREDIT)

    def _own_file(self, trial: Trial) -> Path:
        return self.folder / f"trial{trial.number}.safetensors"

    def _parent_file(self, architecture: Architecture) -> Path:
        recipe = hashlib.sha256(repr(architecture.recipe.to_dict()).encode()).hexdigest()[:8]
        return self.folder / f"{architecture.model}-{recipe}.safetensors"
