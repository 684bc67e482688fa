"""How long-running work tells its caller what is happening."""


class Observer:
    """Hears nothing. The command line overrides these to print."""

    def plan(self, rows: dict[str, str]) -> None:
        """Receive the plan, as text by label, before any training starts."""

    def notice(self, message: str) -> None:
        """Something worth a line of its own."""

    def progress(self, activity: str, share: float, seconds_left: float | None) -> None:
        """Called often, with the share of the whole that is done."""


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
