"""The scores that a study can aim at."""

from collections.abc import Mapping
from typing import Any

TITLES = {
    "map": "mAP",
    "map50": "AP50",
    "map75": "AP75",
    "map_small": "APs",
    "map_medium": "APm",
    "map_large": "APl",
}
RECALL_TITLES = {"recall": "AR", "recall_small": "ARs", "recall_medium": "ARm", "recall_large": "ARl"}
# Followed by a class's name, this aims at that class's AP.
CLASS = "class:"
LEAST_BOXES, MOST_NAMED = 20, 8


def title(metric: str) -> str:
    return (TITLES | RECALL_TITLES).get(metric) or f"AP {metric.removeprefix(CLASS)}"


def every_score(metrics: Mapping[str, Any]) -> dict[str, float]:
    """The scores that are defined, by their metrics' names."""
    scores = {name: metrics.get(name) for name in TITLES | RECALL_TITLES}
    scores |= {CLASS + name: value for name, value in metrics.get("per_class", {}).items()}
    return {name: value for name, value in scores.items() if value is not None}


def few_boxes(boxes: Mapping[str, int]) -> str | None:
    """A sentence on the classes with too few validation boxes to be scored well."""
    rare = [f"{name} ({count})" for name, count in boxes.items() if count < LEAST_BOXES]
    if not rare:
        return None
    named = ", ".join(rare[:MOST_NAMED]) + f" and {len(rare) - MOST_NAMED} more" * (len(rare) > MOST_NAMED)
    return f"Classes with under {LEAST_BOXES} validation boxes, whose AP is mostly chance: {named}."
