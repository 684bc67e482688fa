"""How a network is trained: the `train` key of a space."""

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from nasyolo.utils.options import Flag, Number, Option, Whole, Word

USUAL_EPOCHS = 100
# Learning rate from scratch, learning rate from pretrained weights, weight decay.
OPTIMIZER_DEFAULTS = {"adamw": (0.005, 0.001, 0.01), "sgd": (0.01, 0.01, 0.0005)}


def _option(option: Option) -> Any:
    return field(default=option.default, metadata={"option": option})


@dataclass(frozen=True, kw_only=True)
class Recipe:
    optimizer: str = _option(Word("adamw", tuple(OPTIMIZER_DEFAULTS)))
    lr: float | None = _option(Number(None, 1e-8, 10))
    weight_decay: float | None = _option(Number(None, 0, 1))
    momentum: float = _option(Number(0.9, 0.01, 0.999))
    epochs: int | None = _option(Whole(None, high=100_000))
    batch: int = _option(Whole(16, high=4096))
    ema: bool = _option(Flag(True))
    # Shares of the run, so that a short training has the same shape as a long one.
    warmup: float = _option(Number(0.05, 0, 1))
    mosaic_until: float = _option(Number(0.7, 0, 1))
    # Probabilities for each image.
    mosaic: float = _option(Number(0.5, 0, 1))
    mixup: float = _option(Number(0.0, 0, 1))
    fliplr: float = _option(Number(0.5, 0, 1))
    flipud: float = _option(Number(0.0, 0, 1))
    # Limits of the random changes.
    scale: float = _option(Number(0.3, 0, 0.9))
    translate: float = _option(Number(0.1, 0, 0.5))
    degrees: float = _option(Number(0.0, 0, 180))
    hue: float = _option(Number(0.015, 0, 0.5))
    saturation: float = _option(Number(0.5, 0, 1))
    brightness: float = _option(Number(0.3, 0, 1))

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value != RECIPE_OPTIONS[name].default}

    def overridden(self, **settings: Any) -> Recipe:
        return replace(self, **{name: value for name, value in settings.items() if value is not None})

    def rates(self, pretrained: bool) -> tuple[float, float]:
        """Return the learning rate and weight decay, with the optimiser's defaults where they are not set."""
        from_scratch, fine_tuning, decay = OPTIMIZER_DEFAULTS[self.optimizer]
        rate = self.lr or (fine_tuning if pretrained else from_scratch)
        return rate, decay if self.weight_decay is None else self.weight_decay


RECIPE_OPTIONS: dict[str, Option] = {entry.name: entry.metadata["option"] for entry in fields(Recipe)}
