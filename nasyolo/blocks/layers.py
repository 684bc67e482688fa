"""The layers that blocks share, and the folding of BatchNorm for deployment."""

import copy
from typing import Any

from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from nasyolo.blocks.kind import hidden_width

# Of a gate's logits, under the calibrated start.
GATE_DEVIATION = 0.4


def batch_norm(channels: int) -> nn.BatchNorm2d:
    """Return a BatchNorm with the detectors' eps and momentum, which are not PyTorch's defaults."""
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03)


def zero_(layer: nn.Module) -> None:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)


def size_of(x: Tensor, axis: int) -> int:
    """Return a size that the ONNX exporter takes as a constant. For `torch.fx`, it stays that of any input."""
    return int(x.shape[axis]) if isinstance(x, Tensor) else x.shape[axis]


class ConvNorm(nn.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        groups: int = 1,
        act: nn.Module | None = None,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=bias)
        self.bn: nn.Module = batch_norm(outputs)
        self.act = act or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.bn(self.conv(x)))


class Gated(nn.Module):
    """A published gate is σ of a random layer. To start as the identity, a gate is 2σ of a layer set to zero."""

    input_size = 0.5  # the usual magnitude of what a gate's last layer reads

    def __init__(self, published: bool) -> None:
        super().__init__()
        self.published = published

    def init_gates(self, *last_layers: str) -> None:
        self._last_layers = last_layers
        for name in () if self.published else last_layers:
            zero_(self.get_submodule(name))

    def calibrate(self) -> None:
        """Let the gates vary around 1. A constant gate hides what the block sees, so later layers cannot learn it."""
        layer: Any
        for layer in map(self.get_submodule, self._last_layers):
            if layer.weight.ndim == 1:  # the scale of a norm in Triplet, whose gates are averaged
                nn.init.ones_(layer.weight)
            else:
                nn.init.normal_(layer.weight, std=GATE_DEVIATION / (layer.weight[0].numel() ** 0.5 * self.input_size))

    def gate(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.published else 2 * logits.sigmoid()


class ChannelMLP(nn.Module):
    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        hidden = hidden_width(channels, reduction)
        self.squeeze = nn.Conv2d(channels, hidden, 1)
        self.excite = nn.Conv2d(hidden, channels, 1)
        # Channel means vary little, so all of a few random ReLUs can start dead. One of an opposite pair is active.
        for parameter in self.squeeze.parameters():
            parameter.data[1] = -parameter.data[0]

    def forward(self, pooled: Tensor) -> Tensor:
        return self.excite(self.squeeze(pooled).relu())


def folded[Network: nn.Module](network: Network, *, to_teach: bool = False) -> Network:
    """Return a copy for inference, with RepVGG's branches and every BatchNorm merged into convs."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    if not to_teach and callable(drop := getattr(network, "drop_training_layers", None)):
        drop()
    _fold(network)
    return network


def _fold(module: nn.Module) -> None:
    if callable(fold := getattr(module, "fold", None)):
        fold()
    # A user's block may have the same attribute names and apply them in another order.
    elif (
        type(module).__module__.startswith(("nasyolo.", "ultralytics."))
        and isinstance(conv := getattr(module, "conv", None), nn.Conv2d)
        and isinstance(norm := getattr(module, "bn", None), nn.BatchNorm2d)
    ):
        module.conv, module.bn = fuse_conv_bn_eval(conv, norm), nn.Identity()
    for child in module.children():
        _fold(child)
