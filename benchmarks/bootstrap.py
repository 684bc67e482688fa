"""Simulates `nasyolo compare`: how often its interval covers the true difference, and how long its bootstrap takes.

Two made-up detectors see the same images, and find the same objects hard. The truth is their difference on many images.
"""

import time
from pathlib import Path

import click
import numpy as np

from nasyolo.commands.compare import Scored, differences
from nasyolo.data import Sample
from nasyolo.inference.evaluator import compare

CLASS_SHARES = {"common": 0.7, "less common": 0.22, "rare": 0.08}
# For each detector, how far its boxes are off, as a share of their size.
ERRORS = (0.05, 0.055)
TRUTH_IMAGES = 40_000


def draw(images: int, seed: int, frames: int = 1, clutter: int = 3) -> tuple[Scored, Scored, list[list[Sample]]]:
    """Each scene is shown in `frames` images, on which a detector gives the same boxes."""
    random, classes = np.random.default_rng(seed), list(CLASS_SHARES)
    sources, found = [], ([], [])
    for _ in range(images // frames):
        count = random.negative_binomial(2, 2 / 9)  # 7 on average, and some crowds
        corners, sides = random.uniform(0, 500, (count, 2)), random.uniform(20, 120, (count, 2))
        boxes, labels = np.hstack((corners, corners + sides)), random.choice(3, count, p=list(CLASS_SHARES.values()))
        hardness = random.lognormal(0, 0.4) * random.lognormal(0, 0.4, (count, 1))
        shared = random.normal(size=(count, 4))
        for rows, error in zip(found, ERRORS, strict=True):
            shifts = error * hardness * (0.8 * shared + 0.6 * random.normal(size=(count, 4))) * np.tile(sides, 2)
            scores = 1 / (1 + hardness[:, 0] ** 2 * random.lognormal(-1, 0.5, count))
            wrong = random.uniform(0, 500, (clutter, 2))
            rows += [
                np.vstack(
                    (
                        np.column_stack((boxes + shifts, scores, labels)),
                        np.column_stack((wrong, wrong + 60, random.beta(1, 4, clutter), random.choice(3, clutter))),
                    )
                )[:100]
            ] * frames
        sources.append([Sample(Path(), 640, 640, boxes, labels, np.zeros(count, bool)) for _ in range(frames)])
    samples = [sample for source in sources for sample in source]
    evaluations = (compare(samples, rows, classes) for rows in found)
    a, b = (Scored(classes, samples, evaluation, evaluation.match(), 0) for evaluation in evaluations)
    return a, b, sources


def coverage(truth: float, images: int, runs: int, frames: int = 1, *, grouped: bool = True) -> float:
    covered = 0
    for seed in range(1, runs + 1):
        a, b, sources = draw(images, seed, frames)
        result = differences(a, b, sources=sources if grouped else [[sample] for sample in a.samples])
        covered += result["difference_interval"][0] <= truth <= result["difference_interval"][1]
    return covered / runs


@click.command(help=__doc__)
@click.option("--runs", default=400, show_default=True)
def main(runs: int) -> None:
    a, b, _ = draw(TRUTH_IMAGES, 0)
    print(f"true difference: {(truth := b.evaluation.metrics['map'] - a.evaluation.metrics['map']):+.2f}", flush=True)
    for images in (100, 1000):
        print(f"{images} images: covered {coverage(truth, images, runs):.1%}", flush=True)
    for grouped in (True, False):
        share = coverage(truth, 100, runs, frames=5, grouped=grouped)
        print(f"20 scenes of 5 frames, resampled by {'scene' if grouped else 'image'}: {share:.1%}", flush=True)
    a, b, sources = draw(5000, 0, clutter=100)
    start = time.process_time()
    differences(a, b, sources=sources)
    print(f"5,000 images with 100 detections each: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    main()
