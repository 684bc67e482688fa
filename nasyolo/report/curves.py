"""Plots a model's training, precision and recall, threshold and confusion matrix in one picture."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nasyolo.utils.files import atomic_write, cache_folder

NAMED_CLASSES = 10


def save_curves(
    file: Path,
    precisions: Mapping[str, np.ndarray],
    by_threshold: Mapping[str, Sequence[float]],
    threshold: Mapping[str, Any],
    classes: Sequence[str],
    history: Sequence[Mapping[str, Any]] = (),
) -> None:
    os.environ.setdefault("MPLCONFIGDIR", str(cache_folder("matplotlib")))  # or it writes in the user's home
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 8.5) if history else (16, 4.5), layout="constrained")
    *training, recall, conf, confusion = (figure.subplots(2, 2) if history else figure.subplots(1, 3)).flat
    for axes in training:
        _plot_history(axes, history)
    _plot_precisions(recall, precisions)
    for name, title in {"precision": "precision", "recall": "recall", "f1": "F1"}.items():
        conf.plot(by_threshold["conf"], by_threshold[name], label=title)
    conf.axvline(threshold["conf"], color="k", linestyle=":", label=f"threshold {threshold['conf']:g}")
    conf.set(title="All objects, at IoU 0.5", xlabel="confidence", xlim=(0, 1), ylim=(0, 102))
    conf.legend(frameon=False)
    _plot_confusion(confusion, np.array(threshold["confusion"]), classes)
    # The font may lack some letters, and matplotlib warns about that.
    with warnings.catch_warnings(action="ignore"), atomic_write(file) as temporary:
        figure.savefig(temporary, dpi=100)


def _plain(name: str) -> str:
    """Matplotlib hides a label that starts with an underscore, and reads dollars as mathematics."""
    return f" {name[:30]}".replace("$", r"\$")


def _plot_history(axes: Any, history: Sequence[Mapping[str, Any]]) -> None:
    axes.set(title="Training", xlabel="epoch")
    for side, key, title, style in ((axes, "loss", "loss", "C0-"), (axes.twinx(), "map", "validation mAP", "C1o-")):
        rows = [row for row in history if row[key] is not None]
        side.plot([row["epoch"] for row in rows], [row[key] for row in rows], style)
        side.set_ylabel(title, color=style[:2])


def _plot_precisions(axes: Any, precisions: Mapping[str, np.ndarray]) -> None:
    for name, curve in precisions.items():
        style = {"label": _plain(name)} if len(precisions) <= NAMED_CLASSES else {"color": "0.8"}
        axes.plot(np.linspace(0, 1, len(curve)), curve, linewidth=1, **style)
    mean = np.mean(list(precisions.values()), 0)
    axes.plot(np.linspace(0, 1, len(mean)), mean, "k", linewidth=2, label=" all classes")
    axes.set(title="By class, at IoU 0.5", xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(fontsize="small")


def _plot_confusion(axes: Any, counts: np.ndarray, classes: Sequence[str]) -> None:
    shares = counts / np.maximum(1, counts.sum(1, keepdims=True))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(title="At that threshold", xlabel="predicted", ylabel="true")
    if len(classes) <= 2 * NAMED_CLASSES:
        names = [*map(_plain, classes), "background"]
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", fontsize="small")
        axes.set_yticks(range(len(names)), names, fontsize="small")
        for row, column in zip(*counts.nonzero(), strict=True):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, fontsize="x-small")
