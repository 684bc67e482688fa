"""Names the scores that a study can aim at."""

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
# This prefix and a class's name make the metric for that class's AP.
CLASS = "class:"
MIN_BOXES, MAX_NAMED = 20, 8


def title(metric: str) -> str:
    return (TITLES | RECALL_TITLES).get(metric) or f"AP {metric.removeprefix(CLASS)}"


def every_score(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Return the scores that are not None, by metric name."""
    scores = {name: metrics.get(name) for name in TITLES | RECALL_TITLES}
    scores |= {CLASS + name: value for name, value in metrics.get("per_class", {}).items()}
    return {name: value for name, value in scores.items() if value is not None}


def few_boxes(boxes: Mapping[str, int]) -> str | None:
    """Return a warning about the classes that have too few validation boxes, if there are any."""
    rare = [f"{name} ({count})" for name, count in boxes.items() if count < MIN_BOXES]
    if not rare:
        return None
    named = ", ".join(rare[:MAX_NAMED]) + f" and {len(rare) - MAX_NAMED} more" * (len(rare) > MAX_NAMED)
    return f"Classes with under {MIN_BOXES} validation boxes, whose AP is mostly chance: {named}."
