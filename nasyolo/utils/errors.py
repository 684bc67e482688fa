"""The errors that reach users as one message, without a traceback."""

import math
from collections.abc import Collection, Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Something the user gave is wrong. The message names the place and the fix."""


class RunError(Exception):
    """The input was valid, but the work failed."""


def require_among(name: str, value: object, valid: Collection[str]) -> None:
    if value is not None and value not in valid:
        raise InputError(f"{name} '{value}' is unknown. {suggest(str(value).lower(), valid)}")


def require_at_least(least: int, **values: object) -> None:
    """Check whole-number options from the Python API, which skip the command line's checks."""
    for name, value in values.items():
        if value is not None and not (isinstance(value, int) and value >= least):
            raise InputError(f"`{name}` must be a whole number from {least} up, not {value!r}.")


def require_above(limit: float, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not limit < value < math.inf:
            raise InputError(f"{name} must be a number above {limit:g}, not {value:g}.")


def suggest(name: str, valid: Iterable[str]) -> str:
    """Return a sentence that gives the nearest valid name, and all valid names if they are few."""
    names = list(valid)
    few = len(names) <= 20
    nearest = get_close_matches(name, names, n=1, cutoff=0.5 if few else 0)
    sentences = [f"Did you mean '{match}'?" for match in nearest]
    if few:
        sentences.append(f"Valid: {', '.join(names)}.")
    return " ".join(sentences)
