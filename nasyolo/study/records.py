"""What a study stores."""

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal

from nasyolo.cost import Cost, Target
from nasyolo.space import Architecture, architecture_from_dict


def _must_match(called: str) -> Any:
    return field(metadata={"called": called})


@dataclass(frozen=True, kw_only=True)
class Settings:
    data: str
    data_name: str
    weights: dict[str, str]  # each model's file; empty from scratch
    baseline: int | None  # the row that an ablation compares with
    demo: bool = _must_match("data")
    data_fingerprint: str = _must_match("data")
    weights_digests: dict[str, str] = _must_match("--weights")
    budget_ms: float | None = _must_match("--budget-ms")  # an ablation has none
    metric: str = _must_match("--metric")
    epochs: int | None = _must_match("--epochs")
    proxy_epochs: int | None = _must_match("--proxy-epochs")
    batch: int | None = _must_match("--batch")
    seed: int = _must_match("--seed")
    trained_on: str = _must_match("training device")
    target: Target = _must_match("latency device or threads")

    def differences(self, other: "Settings") -> list[str]:
        """What keeps results under these settings from being compared with results under the others."""
        differing = (f for f in fields(self) if f.metadata and getattr(self, f.name) != getattr(other, f.name))
        return list(dict.fromkeys(entry.metadata["called"] for entry in differing))

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> "Settings":
        return replace(cls(**content), target=Target(**content["target"]))


@dataclass(frozen=True, kw_only=True)
class Trial:
    number: int
    state: Literal["pending", "complete", "over_budget", "failed"]
    architecture: Architecture
    variant: str | None
    cost: Cost
    seed: int
    epochs: int = 0
    seconds: float = 0.0
    metrics: dict[str, Any] | None = None
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "architecture": self.architecture.to_dict(), "cost": asdict(self.cost)}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> "Trial":
        architecture = architecture_from_dict(content["architecture"])
        return replace(cls(**content), architecture=architecture, cost=Cost(**content["cost"]))
