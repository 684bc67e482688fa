"""`nasyolo init`: writes a space for one dataset, device and budget."""

import math
from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from pathlib import Path

from nasyolo.commands.init_deployment import Deployment
from nasyolo.data import read_dataset
from nasyolo.data.statistics import Statistics
from nasyolo.families import FAMILIES
from nasyolo.families.shape import STOCK, Levels, Shape
from nasyolo.latency import TimingOptions
from nasyolo.latency.meters import meter_for
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.models.weights import model_of, models_held
from nasyolo.space import Architecture, Size
from nasyolo.space.describe import headline
from nasyolo.space.size import STRIDE
from nasyolo.training.pruning.selection import smallest_table
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import first_free, write_text
from nasyolo.utils.hardware import choose_device, on_threads
from nasyolo.utils.observer import Observer

SIDES = (64, 96, 128, 160, 192, 224, 256, 320, 384, 448, 512, 640, 768, 896, 1024, 1280)
MAX_SIDES = 6
WIDTHS, HEAD_WIDTHS = (0.25, 0.375, 0.5, 0.75, 1.0), (0.25, 0.5, 1.0)
LEANEST = Shape(Levels(3, 4), WIDTHS[0], HEAD_WIDTHS[0])
# Past this multiple of the side at which stock fits, too little of the network is left.
MAX_GROWTH = 2.0
# The same for pruning, as a multiple of the budget.
MAX_PRUNING = 2.7
# In pixels of the input: an object below the first suits P2, and P4 and P5 serve those above the others.
SMALL, NEEDS_P4, NEEDS_P5 = 16, 64, 96

PRUNING = """
# Learns how many channels each layer keeps. For a search with --weights none, run init with that option.
prune: [none, fit]
"""
FROM_SCRATCH = f"""\
width: {list(WIDTHS)}
head_width: {list(HEAD_WIDTHS)}

attention:
  neck.out.*: [none, se, triplet, lka]
repvgg:  # costs training time only
  backbone.*: [false, true]
tied: [neck.out.*, backbone.*]
"""

Latency = Callable[[Architecture], float]


@on_threads(1)  # it only traces networks
def init(
    data: Path,
    budget_ms: float,
    models: Sequence[str],
    weights: Sequence[str],
    out: Path | None,
    timing: TimingOptions,
    observer: Observer,
) -> tuple[Path, str]:
    """Write the space, and return its file and its text."""
    if (in_weights := models_held(weights)) and set(models) - set(in_weights):
        raise InputError(f"--weights holds {' and '.join(in_weights)}, and --model names another. Drop --model.")
    dataset = read_dataset(data, with_test=False)
    out = out or first_free(Path("spaces", dataset.name), ".yaml")
    dataset.refuse_writing_in(out, "--out")
    new_meter = partial(meter_for, timing, choose_device(None), len(dataset.classes), observer, None)
    observer.notice(f"Measuring latency on {(target := new_meter().target)}.")
    latency = cache(lambda architecture: new_meter().glance(architecture))  # one meter would keep every network
    statistics, prunes = Statistics.of(dataset.splits["train"]), [word.lower() for word in weights] != ["none"]
    files = [Path(word).expanduser() for word in weights] if in_weights else []
    activations = {model_of(file, in_weights): read_checkpoint(file).activation for file in files}

    def deployment_for(stock: Architecture) -> Deployment:
        meter = new_meter()  # a user's command may not take an int8 file
        return Deployment.of(stock, meter, may_quantise=meter.is_quick and not timing.precision)

    space = InitSpace.of(
        statistics, latency, budget_ms, in_weights or models, activations, deployment_for, prunes=prunes
    )
    write_text(out, text := space.text(f"For {dataset.name}, within {budget_ms:g} ms on {target}."), new=True)
    return out, text


@dataclass(frozen=True)
class InitSpace:
    statistics: Statistics
    stock_sides: dict[str, int | None]  # for each model, the largest at which it fits as it is
    sides: list[int]
    prunes: bool  # with pretrained weights, pruning keeps far more of them than one factor for all widths
    deployment: Deployment

    @classmethod
    def of(
        cls,
        statistics: Statistics,
        latency: Latency,
        budget: float,
        models: Sequence[str] = (),
        activations: Mapping[str, str] = {},  # of the weights, by model
        deployment_for: Callable[[Architecture], Deployment] = lambda stock: Deployment(),
        *,
        prunes: bool = False,
    ) -> InitSpace:
        # An input larger than the images has no more to show.
        usable = [side for side in SIDES if side < statistics.long_side + STRIDE] or [SIDES[0]]

        def at(model: str, side: int, shape: Shape = STOCK) -> Architecture:
            form = Architecture(model=model, imgsz=Size(side, side).fitted(statistics.aspect))
            return replace(form.starting_from(activations).stock(), shape=shape)

        def fastest(model: str, side: int, shape: Shape = STOCK) -> Architecture:
            return deployment.fastest(at(model, side, shape))

        def quantised(model: str, side: int) -> Architecture:
            return replace(at(model, side), precision="int8")

        def leanest(model: str, side: int) -> Architecture:
            form = fastest(model, side)
            return form.with_channels(smallest_table(form)) if prunes else fastest(model, side, LEANEST)

        def largest(model: str, form: Callable[[str, int], Architecture] = at, limit: float = budget) -> int | None:
            fitting = bisect(usable, limit, key=lambda side: latency(form(model, side)))
            return usable[fitting - 1] if fitting else None

        stock = {model: largest(model) for model in models}
        for family in () if models else FAMILIES:
            sides = {}
            for model in family:  # up to the first scale that cannot take the whole image
                sides[model] = largest(model)
                if sides[model] != usable[-1]:
                    break
            stock |= dict(list(sides.items())[-2:])
        first = next(iter(stock))
        deployment = deployment_for(at(first, stock[first] or usable[0]))
        fitting = set(filter(None, stock.values()))
        if deployment.precisions:  # stock in int8 is a baseline, so it must have its best size
            fitting.update(filter(None, (largest(model, quantised) for model in stock)))
        top = max(largest(model, leanest) or 0 for model in stock)
        if not top:
            least_form = min((leanest(model, usable[0]) for model in stock), key=latency)
            raise InputError(
                f"Nothing fits {budget:g} ms here: even {headline(least_form)} takes {latency(least_form):.2f} ms. "
                "Raise --budget-ms."
            )
        least, most = min(fitting, default=usable[0]), MAX_GROWTH * max(fitting, default=usable[0])
        if prunes:
            most = max(largest(model, fastest, MAX_PRUNING * budget) or usable[0] for model in stock)
        between = [side for side in usable if least <= side <= min(top, most)]
        step = max(1, math.ceil(len(between) / MAX_SIDES))
        return cls(statistics, stock, sorted({*between[::-step], *fitting}), prunes, deployment)

    @property
    def levels(self) -> list[Levels]:
        small, long = self._pixels
        if self.prunes:  # P2 would start untrained
            return [STOCK.levels, *[Levels(3, 4)] * (long < NEEDS_P5)]
        lows = [3, 2] if small < SMALL else [3]
        highs = [5, 4] if long >= NEEDS_P5 else [4] if long >= NEEDS_P4 else [4, 3]
        return [Levels(low, high) for low, high in product(lows, highs) if low < high and high - low < 3]

    def text(self, heading: str) -> str:
        statistics, (small, long), top = self.statistics, self._pixels, self.sides[-1]
        stock = "; ".join(
            f"{model} {f'up to {side}' if side else 'at none'}" for model, side in self.stock_sides.items()
        )
        fitted = Size(top, top).fitted(statistics.aspect)
        is_mixed = max(statistics.orientations.values()) < 0.9
        rect = "false" if fitted.is_square else "[false, true]" if is_mixed else "true"
        return f"""\
# {" ".join(heading.split())}
# A list is a choice, and anything else is fixed.

model: {_listed(list(self.stock_sides))}  # --weights FILE keeps to the model in that file

# The images are about {statistics.long_side} px long. Sizes at which stock fits the budget: {stock}.
imgsz: {_listed(self.sides)}
# They are {statistics.orientations_in_words}. With `rect`, {top} becomes {fitted}.
rect: {rect}

# At {top} px, a quarter of the objects are under {small:.0f} px, and one in twenty is longer than {long:.0f} px.
# P2 helps below {SMALL} px, and P5 above {NEEDS_P5} px.
levels: {_listed(self.levels)}
{PRUNING if self.prunes else FROM_SCRATCH}{self.deployment.text}"""

    @property
    def _pixels(self) -> tuple[float, float]:
        """The size of the small objects and the length of the largest ones, in pixels of the largest input."""
        return self.sides[-1] * self.statistics.object_sizes[25], self.sides[-1] * self.statistics.object_lengths[95]


def _listed(values: Sequence[object]) -> str:
    return str(values[0]) if len(values) == 1 else f"[{', '.join(map(str, values))}]"
