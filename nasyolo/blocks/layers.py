"""The conv + BatchNorm unit that blocks share, and folding for deployment."""

import copy

from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def batch_norm(channels: int) -> nn.BatchNorm2d:
    """BatchNorm as the detectors configure it, which is not PyTorch's default."""
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03)


def zero_(layer: nn.Module) -> None:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)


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


def folded[Network: nn.Module](network: Network) -> Network:
    """A copy for inference, with RepVGG's branches and every BatchNorm merged into convs."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    _fold(network)
    return network


def _fold(module: nn.Module) -> None:
    if callable(fold := getattr(module, "fold", None)):
        fold()
    # Ultralytics' units name their parts as ours do, so one rule serves both. A user's may be in another order.
    elif (
        type(module).__module__.startswith(("nasyolo.", "ultralytics."))
        and isinstance(conv := getattr(module, "conv", None), nn.Conv2d)
        and isinstance(norm := getattr(module, "bn", None), nn.BatchNorm2d)
    ):
        module.conv, module.bn = fuse_conv_bn_eval(conv, norm), nn.Identity()
    for child in module.children():
        _fold(child)
