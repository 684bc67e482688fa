import itertools
import random

import numpy as np
import optuna
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct

from nasyolo.search.sampling.front_sampler import Candidate, FrontSampler
from nasyolo.search.sampling.gaussian_process import Posterior, encode

GRID = [
    Candidate(params, encode(params), params["side"] ** 2 * params["width"] ** 1.5)
    for side, width, kind in itertools.product(range(2, 14), range(1, 9), "abcd")
    if (params := {"side": side, "width": width, "kind": kind})
]
BUDGET = 400


def truth(candidate):
    return 60 - 60 / candidate.params["side"] - 30 / candidate.params["width"] + 3 * (candidate.params["kind"] == "c")


def study_of(pool, seed=0):
    sampler = FrontSampler(pool, BUDGET / 3, BUDGET, seed)
    return optuna.create_study(directions=["maximize", "minimize"], sampler=sampler), sampler


@pytest.mark.parametrize("seed", range(3))
def test_it_nears_the_best_within_the_budget_in_few_noisy_trials(seed):
    (study, sampler), noise, tried = study_of(GRID, seed), random.Random(seed), []
    for _ in range(16):
        trial = study.ask()
        tried.append(candidate := GRID[sampler.indices[trial.number]])
        assert trial.suggest_categorical("kind", list("abcd")) == candidate.params["kind"]
        study.tell(trial, [truth(candidate) + noise.gauss(0, 0.5), candidate.cost])
    assert max(candidate.cost for candidate in tried) <= BUDGET
    assert max(map(truth, tried)) > max(truth(candidate) for candidate in GRID if candidate.cost <= BUDGET) - 1


@pytest.mark.parametrize("pending", [[], [3], [0, 7, 19]])
def test_the_posterior_is_scikit_learns_with_the_pending_trials_as_expected(pending):
    draws, kernel = np.random.default_rng(0), DotProduct(3) + RBF(2)
    known, values, wanted = draws.normal(size=(12, 4)), draws.normal(size=12), draws.normal(size=(20, 4))
    ours = Posterior(kernel, 0.1, known, values, wanted)
    theirs = GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None)
    theirs.fit(np.vstack((known, wanted[pending])), np.concatenate((values, ours.mean[pending])))
    np.testing.assert_allclose((ours.mean, ours.deviation(pending)), theirs.predict(wanted, return_std=True), atol=1e-7)


def test_running_and_failed_trials_are_never_proposed_again():
    pool = [candidate for candidate in GRID if candidate.cost <= BUDGET][:12]
    study, sampler = study_of(pool)
    for number in range(12):
        trial = study.ask()
        if number < 4:
            study.tell(trial, [1.0, 1.0])  # equal scores too
        elif number == 4:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
    assert sorted(sampler.indices.values()) == list(range(12))
