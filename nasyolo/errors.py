"""The errors that reach users as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Something the user gave is wrong. The message names the place and the fix."""


class RunError(Exception):
    """The input was sound, but the work failed."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that gives the nearest valid name, and all of them where they are few."""
    names = list(valid)
    few = len(names) <= 20
    nearest = get_close_matches(name, names, n=1, cutoff=0.5 if few else 0)
    sentences = [f"Did you mean '{match}'?" for match in nearest]
    if few:
        sentences.append(f"Valid: {', '.join(names)}.")
    return " ".join(sentences)
