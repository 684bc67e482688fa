"""The values that a study stores."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, Literal

from nasyolo.latency import Cost, Target, TypicalImage
from nasyolo.space import Architecture
from nasyolo.space.architecture import Prune
from nasyolo.space.describe import describe, headline

MARGIN = 1.0  # by default, a loss under this many points counts as "no worse"
TIMING = "latency device, runtime, precision or threads"


def _must_match(label: str, default: object = MISSING) -> Any:
    """Mark a setting that may not change when a study resumes. The error message calls it `label`."""
    return field(default=default, metadata={"label": label})


@dataclass(frozen=True, kw_only=True)
class Settings:
    data: str
    data_name: str
    weights: dict[str, str]  # the file of each model; empty when training from scratch
    images: int | None  # in the training split
    val_boxes: dict[str, int]
    held_out: bool  # the validation split was drawn from the training images
    leaked_images: int  # validation images that share a photo or video with training images
    typical: TypicalImage | None
    class_widths: dict[str, int | None] | None  # of the class branches in the weights, by model
    chip: str | None  # tells apart CPUs with the same name, as virtual machines have
    blocks: list[str] = field(default_factory=list)  # the kinds of attention that the space offers
    precisions: list[str] = field(default_factory=list)  # those that the space names, with the target's if it is used
    baseline: int | None = None  # the row that an ablation compares with
    baseline_spread: float = 0.0  # among the rounds of the first timing
    written_for: str | None = None  # if the search wrote its own space, a digest of what it was asked
    demo: bool = _must_match("data")
    data_fingerprint: str = _must_match("data")
    weights_digests: dict[str, str] = _must_match("--weights")
    narrows_weights: bool = _must_match("how --weights are loaded")  # their class branch is wider than the data needs
    # Where some trials are pruned or get another activation, and so learn from --weights, all do.
    distils: bool = _must_match("which trials learn from --weights", False)
    # Before format 8, a block that named no start began as the identity. Such runs must not mix with later ones.
    names_starts: bool = _must_match("how blocks start", False)
    activations: dict[str, str] | None = _must_match("the activation of --weights", None)  # by model, if not SiLU
    handling: list[str] = _must_match("how such data is read and scored")  # special treatment that the data needs
    scored_in: str = _must_match("the precision of its scores")
    budget_ms: float | None = _must_match("--budget-ms")  # an ablation has none
    speedup: float | None = _must_match("--speedup", None)  # which set the budget. It is 1 for --max-drop alone.
    max_drop: float = _must_match("--max-drop", MARGIN)
    max_size_mb: float | None = _must_match("--max-size", None)
    metric: str = _must_match("--metric")
    epochs: int | None = _must_match("--epochs")
    proxy_epochs: int | None = _must_match("--proxy-epochs")
    proxy_images: int | None = _must_match("--proxy-images")  # None when trials train on all images
    batch: int | None = _must_match("--batch")
    seed: int = _must_match("--seed")
    trained_on: str = _must_match("training device")
    target: Target = _must_match(TIMING)
    mixes_postprocessing: bool = _must_match("which models need NMS", False)

    @property
    def timed_on(self) -> str:
        target = replace(self.target, precision=" or ".join(self.precisions)) if self.precisions else self.target
        return str(target) + ", with postprocessing" * bool(self.postprocessed)

    @property
    def postprocessed(self) -> TypicalImage | None:
        """The image whose postprocessing each latency includes. A latency command's device cannot be timed so."""
        return self.typical if self.mixes_postprocessing and self.target.runtime != "command" else None

    @property
    def seeks_speed(self) -> bool:
        """Whether the goal is the fastest model within `max_drop`."""
        return self.speedup == 1

    def with_budget(self, budget_ms: float) -> Settings:
        return replace(self, budget_ms=budget_ms, speedup=None)

    def target_of(self, architecture: Architecture) -> Target:
        return replace(self.target, precision=architecture.precision or self.target.precision)

    def differences(self, other: Settings) -> list[str]:
        """List the settings that keep results under these from being compared with results under the others."""
        if other.speedup:  # its budget comes from a timing, and no two of those are equal
            other = replace(other, budget_ms=self.budget_ms)
        labels = [f.metadata["label"] for f in fields(self) if f.metadata and vars(self)[f.name] != vars(other)[f.name]]
        if self.chip not in (None, other.chip):
            labels.append(TIMING)
        return list(dict.fromkeys(labels))


@dataclass(frozen=True, kw_only=True)
class Run:
    """The result of one training."""

    seed: int
    epochs: float
    seconds: float = 0.0
    metrics: dict[str, Any] | None = None
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Trial:
    number: int
    # "stopped" means screened and not promoted.
    state: Literal["pending", "stopped", "complete", "over_budget", "failed"]
    architecture: Architecture
    variant: str | None
    cost: Cost  # from the latest timing
    seed: int
    params: dict[str, str] = field(default_factory=dict)  # the sampler's choices
    epochs: float = 0
    seconds: float = 0.0
    metrics: dict[str, Any] | None = None
    error: str | None = None
    screening: Run | None = None
    first_ms: float | None = None  # its first latency, once it has been timed again
    finalist: bool = False  # also true of the stock baselines in the final
    runs: tuple[Run, ...] = ()  # on fresh seeds
    tuned: bool = False  # it trains with a variant's own recipe
    prune: Prune | None = None  # what the space asked for, if the architecture's table was learnt
    branch_step: int = 0  # the step of its pruning run that it goes on from
    from_start: bool = False  # it takes no parent, so that its blocks have all the steps to learn in
    # For a finalist, the latency of the model that it replaces, and then that after each change to it, by name.
    stages_ms: dict[str, float] = field(default_factory=dict)

    @property
    def is_stock(self) -> bool:
        return self.architecture.is_stock and not self.tuned

    @property
    def is_scored(self) -> bool:
        return self.state in ("stopped", "complete")

    @property
    def trains_blocks_throughout(self) -> bool:
        return self.from_start or self.architecture.is_pruned or not self.architecture.blocks_start_gently

    @property
    def headline(self) -> str:
        return self._relabel(headline(self.architecture)) + f", trained as '{self.variant}'" * self.tuned

    @property
    def description(self) -> str:
        return self._relabel(describe(self.architecture))

    def _relabel(self, text: str) -> str:
        return text if self.is_stock else text.removeprefix("stock ")


@dataclass(frozen=True, kw_only=True)
class Finals:
    """Which confirmation runs count, and how steady the finalists' timing was."""

    epochs: int = 0
    seeds: Sequence[int] = ()
    members: Sequence[int] = ()  # trial numbers
    spread: float = 0.0  # among the rounds of the timing
    drift: float = 0.0  # how much slower the reference model ran than when the study began


@dataclass(frozen=True, kw_only=True)
class UserModel:
    """`--weights` that were already trained on the data's classes. They are scored and timed with no training."""

    name: str
    architecture: Architecture
    cost: Cost
    metrics: dict[str, Any]
    changed: bool = False  # it runs at another input size or in another precision than the user's
    is_baseline: bool = False  # of every verdict: the first that the user gave, as it is

    @property
    def description(self) -> str:
        form = self.architecture
        return self.name + (f" at {form.imgsz} px" + f" in {form.precision}" * bool(form.precision)) * self.changed
