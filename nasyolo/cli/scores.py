"""Formats a model's scores for `train` and `val`."""

from typing import Any

SIZES = ("small", "medium", "large")


def main_scores(metrics: dict[str, Any]) -> str:
    return f"{metrics['map']:.1f} (AP50 {metrics['map50']:.1f}, AP75 {metrics['map75']:.1f})"


def score_lines(metrics: dict[str, Any], average_recall: float, threshold: dict[str, Any]) -> dict[str, str]:
    def join(scores: dict[str, float | None]) -> str:
        return ", ".join(f"{name} {score:.1f}" for name, score in scores.items() if score is not None)

    choice = "the best on val" if threshold.get("conf_chosen_on", "val") else "since there is no val split to choose on"
    data = "the DEMO's generated shapes" if metrics["demo"] else metrics["data"]
    return {
        "Scored on": f"{data}, {metrics['split']}, {metrics['images']:,} images",
        "mAP": main_scores(metrics),
        "By size": join({size: metrics[f"map_{size}"] for size in SIZES}),
        "By class": join(metrics["per_class"]),
        "AR": join({"all": average_recall} | {size: metrics[f"recall_{size}"] for size in SIZES}),
        "Threshold": f"{threshold['conf']:g}, {choice}: {at_threshold(threshold)}",
    }


def at_threshold(scores: dict[str, Any]) -> str:
    return f"precision {scores['precision']:.1f}, recall {scores['recall']:.1f}, F1 {scores['f1']:.1f}"
