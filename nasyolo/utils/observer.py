"""Lets long-running work tell its caller what is happening."""


class Observer:
    """Ignores all events. The command line overrides these methods to print them."""

    def plan(self, rows: dict[str, str]) -> None:
        """Receive the plan, as text by label, before any training starts."""

    def notice(self, message: str) -> None:
        """Receive a message that deserves its own line."""

    def progress(self, activity: str, share: float, seconds_left: float | None) -> None:
        """Receive the share of the work that is done. This is called often."""


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
