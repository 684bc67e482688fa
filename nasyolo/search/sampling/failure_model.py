"""A noisy-OR model of which features make a training fail: each has its own risk, and one is enough."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction import DictVectorizer

from nasyolo.search.sampling.gaussian_process import Features

ITERATIONS = 30
# The risk of a fault in the machine, which no feature causes.
BASE_RISK = 0.02
# The prior: each feature starts with this fraction of a successful trial.
CREDIT = 0.25


def success_probabilities(
    candidates: Sequence[Features], succeeded: Sequence[int], failed: Sequence[int]
) -> np.ndarray:
    """Fit the model by EM to the indices that succeeded and failed, and predict for all candidates."""
    # A feature counts both as present and with its value: any LKA may be at fault, or only one size.
    features = [
        {f"{name}{end}": 1 for name, value in candidate.items() for end in ("", f"={value}")}
        for candidate in candidates
    ]
    has = DictVectorizer(dtype=float).fit_transform(features)
    failures, trials = has[list(failed)], np.asarray(has[[*succeeded, *failed]].sum(0)).ravel()
    risk = np.full(has.shape[1], 0.1)
    for _ in range(ITERATIONS):
        chance_to_fail = 1 - (1 - BASE_RISK) * np.exp(failures @ np.log1p(-risk))
        risk = risk * (failures.T @ (1 / chance_to_fail)) / (trials + CREDIT)
    return np.exp(has @ np.log1p(-risk))
