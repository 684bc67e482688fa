"""Finds out whether int8 and ReLU pay on a device. Each changes what the other gives, so all four are timed."""

from dataclasses import dataclass, replace
from itertools import product

from nasyolo.families.activations import RELU
from nasyolo.latency.meter import Meter
from nasyolo.space import Architecture

# int8 costs almost no accuracy. ReLU may cost a point or two, so it must give more.
MIN_INT8_GAIN, MIN_RELU_GAIN = 1.1, 1.2


@dataclass(frozen=True)
class Deployment:
    """The choices that pay. The first of each is what stock has, and the last ones together are the fastest."""

    activations: tuple[str, ...] = ()
    precisions: tuple[str, ...] = ()
    timings: str = ""

    @classmethod
    def of(cls, stock: Architecture, meter: Meter, *, may_quantise: bool) -> Deployment:
        usual, own = meter.target.precision, stock.activation
        precisions = dict.fromkeys([usual, *["int8"] * (may_quantise and meter.runtime.offers("int8"))])
        pairs = list(product(dict.fromkeys([own, RELU]), precisions))
        costs = meter.calibrate([replace(stock, activation=name, precision=precision) for name, precision in pairs])
        ms = {pair: cost.latency_ms for pair, cost in zip(pairs, costs, strict=True)}

        def pays(value: str, place: int, gain: float) -> bool:
            others = [latency for pair, latency in ms.items() if pair[place] != value]
            return bool(others) and min(ms.values()) * gain <= min(others)

        timings = ", ".join(f"{' '.join(pair)} {latency:.2f}" for pair, latency in ms.items())
        return cls(
            (own, RELU) if pays(RELU, 0, MIN_RELU_GAIN) else (),
            (usual, "int8") if pays("int8", 1, MIN_INT8_GAIN) else (),
            f"{stock.model} at {stock.imgsz} px, in ms: {timings}.",
        )

    def fastest(self, form: Architecture) -> Architecture:
        activation = self.activations[-1] if self.activations else form.activation
        return replace(form, activation=activation, precision=self.precisions[-1] if self.precisions else None)

    @property
    def text(self) -> str:
        choices = {"activation": self.activations, "precision": self.precisions}
        lines = [f"{key}: [{', '.join(values)}]" for key, values in choices.items() if values]
        return "\n".join(["", f"# {self.timings}", *(lines or ["# Neither ReLU nor int8 pays here."]), ""]) * bool(
            self.timings
        )
