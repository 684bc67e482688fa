"""What a study stores."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal

from nasyolo.latency import Cost, Target, TypicalImage
from nasyolo.space import Architecture, architecture_from_dict
from nasyolo.space.words import describe, headline

TIMING = "latency device, runtime, precision or threads"


def _must_match(called: str, **default: Any) -> Any:
    return field(metadata={"called": called}, **default)


@dataclass(frozen=True, kw_only=True)
class Settings:
    data: str
    data_name: str
    weights: dict[str, str]  # each model's file; empty from scratch
    baseline: int | None  # the row that an ablation compares with
    # Format 1 has none of these four.
    survey_unsteadiness: float = 0.0  # the spread among the rounds of the first timing
    images: int | None = None  # in the training split
    val_boxes: dict[str, int] = field(default_factory=dict)
    held_out: bool = False  # the validation split was drawn from the training images
    leaked_images: int = 0  # of the validation split, from format 5 on
    demo: bool = _must_match("data")
    data_fingerprint: str = _must_match("data")
    weights_digests: dict[str, str] = _must_match("--weights")
    # The weights' class branch is wider than the data needs, and is narrowed. Before format 3 it started afresh.
    narrows_weights: bool = _must_match("how --weights are loaded", default=False)
    # What the data needs that releases before format 5 did not do, and what their scores were always taken in.
    handling: list[str] = _must_match("how such data is read and scored", default_factory=list)
    scored_in: str = _must_match("the precision of its scores", default="fp32")
    budget_ms: float | None = _must_match("--budget-ms")  # an ablation has none
    metric: str = _must_match("--metric")
    epochs: int | None = _must_match("--epochs")
    proxy_epochs: int | None = _must_match("--proxy-epochs")
    proxy_images: int | None = _must_match("--proxy-images", default=None)  # where it is fewer than all
    batch: int | None = _must_match("--batch")
    seed: int = _must_match("--seed")
    trained_on: str = _must_match("training device")
    target: Target = _must_match(TIMING)
    # Tells apart CPUs of one name, as virtual machines have. Before format 4 it is unknown.
    chip: str | None = None
    class_widths: dict[str, int | None] | None = None  # that the weights bring; likewise
    typical: TypicalImage | None = None  # likewise

    def differences(self, other: Settings) -> list[str]:
        """What keeps results under these settings from being compared with results under the others."""
        differing = (f for f in fields(self) if f.metadata and getattr(self, f.name) != getattr(other, f.name))
        other_chip = [TIMING] * (self.chip not in (None, other.chip))
        return list(dict.fromkeys([*(entry.metadata["called"] for entry in differing), *other_chip]))

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Settings:
        typical = TypicalImage(*content["typical"]) if content.get("typical") else None
        return replace(cls(**content), target=Target(**content["target"]), typical=typical)


@dataclass(frozen=True, kw_only=True)
class Run:
    """How one training ended."""

    seed: int
    epochs: float
    seconds: float = 0.0
    metrics: dict[str, Any] | None = None
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Trial:
    number: int
    # A stopped trial was screened and has not been trained on.
    state: Literal["pending", "stopped", "complete", "over_budget", "failed"]
    architecture: Architecture
    variant: str | None
    cost: Cost  # from its latest timing
    seed: int
    epochs: float = 0
    seconds: float = 0.0
    metrics: dict[str, Any] | None = None
    error: str | None = None
    screening: Run | None = None
    first_ms: float | None = None  # its latency before it was timed again
    finalist: bool = False  # stock baselines too
    runs: tuple[Run, ...] = ()  # on fresh seeds
    tuned: bool = False  # its recipe is a variant's own

    @property
    def is_stock(self) -> bool:
        return self.architecture.is_stock and not self.tuned

    @property
    def headline(self) -> str:
        return self._unless_stock(headline(self.architecture)) + f", trained as '{self.variant}'" * self.tuned

    @property
    def description(self) -> str:
        return self._unless_stock(describe(self.architecture))

    def _unless_stock(self, words: str) -> str:
        return words if self.is_stock else words.removeprefix("stock ")

    @property
    def is_scored(self) -> bool:
        return self.state in ("stopped", "complete")

    def to_dict(self) -> dict[str, Any]:
        return _plain(self) | {
            "screening": self.screening and vars(self.screening),
            "runs": [vars(run) for run in self.runs],
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Trial:
        screening = content.get("screening")
        runs = tuple(Run(**run) for run in content.get("runs", ()))
        return replace(cls(**_typed(content)), screening=screening and Run(**screening), runs=runs)


@dataclass(frozen=True, kw_only=True)
class Finals:
    """What holds for all finalists."""

    # The runs that count: of this length, on these seeds, of these trials.
    epochs: int = 0
    seeds: Sequence[int] = ()
    members: Sequence[int] = ()
    spread: float = 0.0  # of their timing: the spread among its rounds
    drift: float = 0.0  # how much slower the reference then ran than when the study began
    unfinished: bool = False  # a run has begun on the study, and has not reached its end


@dataclass(frozen=True, kw_only=True)
class UserModel:
    """A `--weights` file that was already trained on the data's classes, scored and timed as it is."""

    name: str
    architecture: Architecture
    cost: Cost
    metrics: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return _plain(self)

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> UserModel:
        return cls(**_typed(content))


def _plain(record: Trial | UserModel) -> dict[str, Any]:
    return {**vars(record), "architecture": record.architecture.to_dict(), "cost": asdict(record.cost)}


def _typed(content: dict[str, Any]) -> dict[str, Any]:
    return content | {"architecture": architecture_from_dict(content["architecture"]), "cost": Cost(**content["cost"])}
