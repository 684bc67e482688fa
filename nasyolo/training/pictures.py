"""What `train` saves to be looked at."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nasyolo.data import Sample
from nasyolo.data.draw import save_tiles, tile_of
from nasyolo.data.sampling import balanced
from nasyolo.inference import CONFIDENCE
from nasyolo.models import CURVES, SAMPLES
from nasyolo.utils.files import cache_folder, staged

SHOWN_IMAGES, NAMED_CLASSES = 6, 10


def save_samples(
    samples: Sequence[Sample], detections: Sequence[np.ndarray], classes: Sequence[str], folder: Path
) -> None:
    """Each image twice: as labelled, and as predicted."""
    found, tiles = dict(zip(samples, detections, strict=True)), []
    for sample in balanced(samples, min(len(samples), SHOWN_IMAGES)):
        sure = found[sample][found[sample][:, 4] > CONFIDENCE]
        tiles += [tile_of(sample, classes, f"{sample.image.name}: labels"), tile_of(sample, classes, "predicted", sure)]
    save_tiles(tiles, folder / SAMPLES)


def save_curves(losses: Sequence[Sequence[float]], precisions: dict[str, np.ndarray], folder: Path) -> None:
    """`losses` are pairs of an epoch and a loss. `precisions` are each class's, at evenly spaced recalls."""
    os.environ.setdefault("MPLCONFIGDIR", str(cache_folder("matplotlib")))  # or it writes in the user's home
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(*np.reshape(losses, (-1, 2)).T)
    left.set(title="Training loss", xlabel="epoch")
    named = len(precisions) <= NAMED_CLASSES
    for name, own in precisions.items():
        style = {"label": f" {name[:30]}".replace("$", r"\$")} if named else {"color": "0.8"}
        right.plot(np.linspace(0, 1, len(own)), own, linewidth=1, **style)
    mean = np.mean(list(precisions.values()), 0)
    right.plot(np.linspace(0, 1, len(mean)), mean, "k", linewidth=2, label=" all classes")
    right.set(title="On validation, at IoU 0.5", xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    right.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    with warnings.catch_warnings(action="ignore"), staged(folder / CURVES) as draft:  # letters that the font lacks
        figure.savefig(draft, dpi=110)
