"""Draws `front.py`'s results."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

OURS, STOCK = "#d1495b", "#555555"
MARKERS = {"yolo11n": "o", "yolox-nano": "s"}

# A latency, and the score on each seed.
Seeds = tuple[float, Sequence[float]]


@dataclass(frozen=True)
class Panel:
    title: str
    stock: Sequence[tuple[str, float, float]]
    curve: Sequence[tuple[float, float]]
    reference: Seeds
    front: Sequence[Seeds]  # ending in the winner


def draw(panels: Sequence[Panel], file: Path) -> None:
    figure = Figure(figsize=(3.6 * len(panels), 3.6), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        axes.plot(*zip(*panel.curve, strict=True), color=STOCK, label="stock curve")
        for model, ms, score in panel.stock:
            axes.plot(ms, score, MARKERS[model], color=STOCK, fillstyle="none", label=f"stock {model}")
        means = [(ms, statistics.fmean(scores)) for ms, scores in panel.front]
        axes.plot(*zip(*means, strict=True), ".-", color=OURS, label="nasyolo's front")
        for (ms, scores), colour, name in ((panel.reference, STOCK, "reference"), (panel.front[-1], OURS, "winner")):
            axes.vlines(ms, min(scores), max(scores), color=colour)
            axes.plot(ms, statistics.fmean(scores), "*", color=colour, markersize=11, label=f"{name}, 3 seeds")
        axes.axvline(panel.reference[0] / 2, color=STOCK, linestyle=":", linewidth=1, label="budget")
        axes.set(title=panel.title, xlabel="ms on one CPU thread", xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("mAP on the test split")
    handles, labels = figure.axes[0].get_legend_handles_labels()
    once = dict(zip(labels, handles, strict=True))
    figure.legend(once.values(), once.keys(), loc="outside lower center", ncols=len(once), frameon=False, fontsize=9)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "nasyolo"}):
        figure.savefig(file, metadata={"Date": None} if file.suffix == ".svg" else None)
