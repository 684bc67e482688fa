"""Collects what is wrong with a dataset. Reading goes on after a mistake, so that one check shows them all."""

from collections import defaultdict
from types import TracebackType

from nasyolo.utils.errors import InputError

# Reading on after this many errors would only keep the user waiting.
MAX_ERRORS = 10_000


class Findings:
    """Inside `with findings:`, an InputError is recorded and ends only that block."""

    def __init__(self) -> None:
        self.errors: list[str] = []  # these would give a wrong result
        self.flaws: dict[str, list[str]] = defaultdict(list)  # mended or harmless; the places of each kind
        self.remarks: list[str] = []

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(error, InputError):
            return False
        if len(self.errors) == MAX_ERRORS:
            raise InputError(f"{self.errors[0]} Reading stopped after {MAX_ERRORS:,} more errors.") from None
        self.errors.append(str(error))
        return True

    @property
    def notices(self) -> tuple[str, ...]:
        flaws = (f"{kind}: {len(places):,}, first in {places[0]}." for kind, places in self.flaws.items() if places)
        return *flaws, *self.remarks
