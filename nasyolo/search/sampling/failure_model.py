"""Which traits make a training fail, as a noisy-OR model: each has its own chance to, and one is enough."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction import DictVectorizer

from nasyolo.search.sampling.gaussian_process import Features

ITERATIONS = 30
# A fault of the machine, which no trait is to blame for.
MISHAP = 0.02
# Each trait starts with this share of a sound trial to its name.
CREDIT = 0.25


def chances(candidates: Sequence[Features], sound: Sequence[int], failed: Sequence[int]) -> np.ndarray:
    """Of each candidate to train well, given the places of those that did and did not. Fitted by EM."""
    # A trait counts both as present and with its value: any LKA may be at fault, or only one size.
    features = [{f"{name}{end}": 1 for name, value in own.items() for end in ("", f"={value}")} for own in candidates]
    has = DictVectorizer(dtype=float).fit_transform(features)
    failures, trials = has[list(failed)], np.asarray(has[[*sound, *failed]].sum(0)).ravel()
    risk = np.full(has.shape[1], 0.1)
    for _ in range(ITERATIONS):
        chance_to_fail = 1 - (1 - MISHAP) * np.exp(failures @ np.log1p(-risk))
        risk = risk * (failures.T @ (1 / chance_to_fail)) / (trials + CREDIT)
    return np.exp(has @ np.log1p(-risk))
