"""An Optuna sampler for a score that is expensive to measure and a cost that is known in advance.

It picks the candidate that is expected to raise the front most, summed over cost limits up to the budget.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from nasyolo.search.sampling.failure_model import success_probabilities
from nasyolo.search.sampling.gaussian_process import Features, Posterior, coordinates, score_model

LIMITS = 20
# Users ship the best model within the budget, so that limit counts for as much as this many others.
BUDGET_WEIGHT = 10
MIN_SCORES = 3
# A model that is fitted to the trials it chose is too sure of itself. While trials are pending, they explore enough.
OPTIMISM = 1.5
# Until there are scores to learn from, candidates should use at least this share of their limit.
FIRST_SHARE, LATER_SHARE = 0.6, 0.8
# Steps of this size around a circle cover it evenly, however many there are.
GOLDEN_STEP = 0.618
# Failures leave their region unknown, and so attractive by orders of magnitude. The chance to train must outweigh that.
CAUTION = 8


@dataclass(frozen=True)
class Candidate:
    params: Mapping[str, Any]
    features: Features
    cost: float
    log_deviation: float = 0.0  # the deviation of the cost's logarithm, where it is predicted
    failed: bool = False  # of an earlier trial


class FrontSampler(BaseSampler):
    """Needs a study whose first objective is the score. `earlier` describes the trials that it has, by number."""

    def __init__(
        self, pool: Sequence[Candidate], floor: float, budget: float, seed: int, earlier: Mapping[int, Candidate] = {}
    ) -> None:
        self.candidates, self.budget = [*pool, *earlier.values()], budget
        # The index in `candidates` of each trial, by number.
        self.indices = {number: len(pool) + index for index, number in enumerate(earlier)}
        self._random = np.random.default_rng(seed)
        self._costs = np.array([candidate.cost for candidate in self.candidates])
        # Cost is not a feature: what makes a network slow on one device says nothing about its score.
        self._points = coordinates([candidate.features for candidate in self.candidates])
        self._limits = np.geomspace(floor, budget, LIMITS)
        deviations = np.array([candidate.log_deviation for candidate in self.candidates]) + 1e-12
        self._fits = ndtr((np.log(self._limits / self._costs[:, None]) + 1e-9) / deviations[:, None])
        self._failed = [index for index, candidate in enumerate(self.candidates) if candidate.failed]
        self._model: tuple[int, Posterior] | None = None  # with the number of scores behind it

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(self, study: Study, trial: FrozenTrial, search_space: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def sample_independent(self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: Any) -> Any:
        return self.candidates[self.indices[trial.number]].params[param_name]

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        trials = [known for known in study.get_trials(deepcopy=False) if known.number in self.indices]
        scores = {self.indices[t.number]: t.values[0] for t in trials if t.state == TrialState.COMPLETE}
        pending = [self.indices[t.number] for t in trials if t.state == TrialState.RUNNING]
        acquisition = (
            self._expected_improvement(scores, pending)
            if len(scores) >= MIN_SCORES
            else self._spread([*scores, *pending])
        )
        if self._failed:
            succeeded = [index for index in scores if index not in self._failed]
            features = [candidate.features for candidate in self.candidates]
            acquisition *= success_probabilities(features, succeeded, self._failed) ** CAUTION
        acquisition[list(self.indices.values())] = -np.inf
        self.indices[trial.number] = int(acquisition.argmax())

    def _spread(self, taken: list[int]) -> np.ndarray:
        """Rate candidates while scores are lacking: the first few far apart near the budget, others at any cost."""
        later = len(taken) - MIN_SCORES
        limit, share = (-1, FIRST_SHARE) if later < 0 else (int(LIMITS * (later * GOLDEN_STEP % 1)), LATER_SHARE)
        nearest = cdist(self._points, self._points[taken]).min(1) if taken and later < 0 else 1.0
        filling = np.minimum(1, self._costs / (share * self._limits[limit])) ** 3
        # Distance alone would choose nothing but extremes.
        return self._fits[:, limit] ** 2 * filling * nearest * self._random.uniform(0.1, 1, len(filling))

    def _expected_improvement(self, scores: Mapping[int, float], pending: list[int]) -> np.ndarray:
        if self._model is None or self._model[0] != len(scores):
            self._model = len(scores), score_model(self._points, scores)
        model, taken = self._model[1], [*scores, *pending]
        mean, deviation = model.mean, model.deviation([*pending, *self._failed]) * (1 if pending else OPTIMISM)
        # By the model and not by raw scores, or one lucky seed would set a bar that nothing can reach.
        under = self._costs[taken, None] <= self._limits
        leaders = np.where(under, mean[taken, None], min(mean[taken].min(), mean.min())).max(0)
        gaps = (mean[:, None] - leaders) / deviation[:, None]
        gains = deviation[:, None] * (gaps * ndtr(gaps) + np.exp(-(gaps**2) / 2) / math.sqrt(2 * math.pi))
        return (self._fits * (gains + 1e-300)) @ np.append(np.ones(LIMITS - 1), BUDGET_WEIGHT)
