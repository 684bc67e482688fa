"""The activations that a network's convs may have. Nothing here imports torch."""

from typing import NamedTuple


class Activation(NamedTuple):
    title: str  # also its class in torch.nn
    options: tuple[tuple[str, float], ...] = ()


SILU, RELU = "silu", "relu"
ACTIVATIONS = {
    SILU: Activation("SiLU"),
    RELU: Activation("ReLU"),
    "hardswish": Activation("Hardswish"),
    "relu6": Activation("ReLU6"),
    "leakyrelu": Activation("LeakyReLU", (("negative_slope", 0.1),)),
    "mish": Activation("Mish"),
}
