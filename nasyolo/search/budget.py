"""What a model must keep to: a latency, which a speed-up may set, and perhaps a file size."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from nasyolo.space import Architecture, Space
from nasyolo.space.describe import describe


@dataclass(frozen=True)
class Budget:
    ms: float | None
    speedup: float | None = None
    base: Architecture | None = None  # what the speed-up is over
    size_mb: float | None = None

    def limit_ms(self, latency: Callable[[Architecture], float]) -> float:
        if self.ms:
            return self.ms
        assert self.base and self.speedup
        return latency(self.base) / self.speedup

    def out_of_reach(self, fastest: Architecture, ms: float, limit_ms: float, target: object) -> str:
        name, cure = describe(fastest), "Raise --budget-ms"
        goal, found = f"fits {limit_ms:g} ms", f"takes {ms:.2f} ms"
        if self.speedup and not self.ms:
            goal, cure = f"is {self.speedup:g}× as fast", "Lower --speedup"
            found += f", which is {self.speedup * limit_ms / ms:.1f}×"
        return f"Nothing in the space {goal} on {target}. The fastest candidate, {name}, {found}. {cure}"


def largest_stock(space: Space) -> Architecture:
    """Return what a speed-up is over if the user has no model: the first model, at its largest size."""
    forms = (form for form in space.stock_forms() if form.model == space.models[0])
    return replace(max(forms, key=lambda form: form.imgsz.pixels), precision=None)
