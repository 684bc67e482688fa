"""Puts the comparison of two models into words and tables."""

from typing import Any

from nasyolo.latency import TIE
from nasyolo.report.columns import Column, signed
from nasyolo.study.intervals import CONFIDENCE

VERDICTS = {
    "better": "Better.",
    "no_worse": "No worse: it loses under {drop}.",
    "worse": "Worse.",
    "unclear": "Unclear: too few images to rule out a loss of {drop}.",
}


def points(value: float) -> str:
    return f"{value:g} point{'s' * (value != 1)}"


def speed_in_words(speedup: float) -> str:
    return f"{speedup:.2f}× as fast" if abs(speedup - 1) > TIE else "as fast"


def headline(result: dict[str, Any], names: tuple[str, str] = ("A", "B")) -> str:
    difference = signed(result["difference"], result["difference_interval"])
    verdict = VERDICTS[result["verdict"]].format(drop=points(result["max_drop"]))
    return f"{names[1]} is {speed_in_words(result['speedup'])} as {names[0]}, at {difference} mAP. {verdict}"


def details(result: dict[str, Any]) -> dict[str, str]:
    lines = {
        key.upper(): "{model}: {map:.1f} mAP, {latency_ms:.2f} ms at {imgsz} px, {size_mb:.1f} MB".format(**result[key])
        for key in "ab"
    }
    interval = f"{CONFIDENCE:.0%}, from resampling {result['sources']:,} photos or videos. It does not cover seeds."
    return lines | {
        "Scored on": f"{result['data']}, {result['split']}, {result['images']:,} images",
        "Interval": interval if result["difference_interval"] else "none, since all images share one photo or video",
        "Timed on": result["timed_on"],
    }


def class_columns(result: dict[str, Any]) -> list[Column]:
    rows = result["per_class"].values()
    return [
        Column("class", list(result["per_class"]), numeric=False),
        *(Column(f"AP of {key.upper()}", [f"{row[key]:.1f}" for row in rows]) for key in "ab"),
        Column("B - A", [signed(row["difference"], row["difference_interval"]) for row in rows]),
    ]
