"""The paired bootstrap of mAP. A resample gives each source of images a weight, so nothing is matched again."""

import numpy as np

from nasyolo.inference.matches import IOUS, Matches
from nasyolo.utils.jit import kernel

RESAMPLES = 500
RECALL_STEPS = 100


def draw_weights(sources: int, resamples: int = RESAMPLES) -> np.ndarray:
    """Return how often each resample draws each source."""
    draws = np.random.default_rng(0).multinomial(sources, np.full(sources, 1 / sources), resamples)
    return draws.astype(np.int32)


def resampled_ap(matches: Matches, source_of: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    """Return the AP in points for each resample and class, or NaN where the class has no object."""
    objects, counted = np.zeros((weights.shape[1], classes)), matches.is_counted
    np.add.at(objects, (source_of[matches.truth_images[counted]], matches.truth_labels[counted]), 1)
    order, bits = np.lexsort((-matches.rows[:, 4], matches.labels)), 1 << np.arange(IOUS)
    hits, skips = ((flags[order] @ bits).astype(np.int16) for flags in (matches.objects >= 0, matches.ignored))
    starts = np.searchsorted(matches.labels[order], np.arange(classes + 1))
    sources, totals = source_of[matches.images[order]].astype(np.int32), (weights @ objects).astype(np.int64)
    return _average_precisions(starts, sources, hits, skips, totals, weights)


@kernel
def _average_precisions(
    starts: np.ndarray,
    sources: np.ndarray,
    hits: np.ndarray,
    skips: np.ndarray,
    totals: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Detections come class by class, best first. `hits` and `skips` hold a bit for each IoU."""
    scores = np.full(totals.shape, np.nan)
    found, skipped = np.zeros(IOUS, np.int64), np.zeros(IOUS, np.int64)
    precisions = np.zeros((IOUS, RECALL_STEPS + 1))
    for label in range(totals.shape[1]):
        for resample in range(len(weights)):
            total = totals[resample, label]
            if not total:
                continue
            seen, drawn = 0, weights[resample]
            found[:] = skipped[:] = precisions[:] = 0
            for index in range(starts[label], starts[label + 1]):
                weight = drawn[sources[index]]
                seen += weight
                if (hits[index] | skips[index]) and weight:
                    for iou in range(IOUS):
                        skipped[iou] += weight * (skips[index] >> iou & 1)
                        if hits[index] >> iou & 1:
                            found[iou] += weight
                            step = RECALL_STEPS * found[iou] // total
                            precisions[iou, step] = max(precisions[iou, step], found[iou] / (seen - skipped[iou]))
            for iou in range(IOUS):
                for step in range(RECALL_STEPS, 0, -1):
                    precisions[iou, step - 1] = max(precisions[iou, step - 1], precisions[iou, step])
            scores[resample, label] = 100 * precisions.mean()
    return scores
