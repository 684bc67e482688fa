"""Makes up for dropped channels and levels, by fitting every transferred conv to the stock conv's output."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.optim.swa_utils import update_bn

from nasyolo.families.detector import Detector
from nasyolo.families.layers import convs_of
from nasyolo.models.transfer import Match
from nasyolo.utils.hardware import without_tf32

POSITIONS = 4096
# The ridge penalty pulls towards the transferred weights. Its second part grows with the unknowns per position.
RIDGE, SCARCITY_RIDGE = 0.01, 0.2
NEGLIGIBLE = 1e-4


@torch.no_grad()
def refit(stock: Detector, network: Detector, matches: Mapping[str, Match], images: Tensor) -> None:
    """Fit by least squares in one forward pass, so that each layer gets its input from layers already fitted."""
    stock_layers, layers = convs_of(stock), convs_of(network)
    samples: dict[str, tuple[Sequence[Tensor], Tensor]] = {}
    generator = torch.Generator().manual_seed(0)

    def remember(name: str, conv: nn.Module, arguments: object, output: Tensor) -> None:
        cells = output[:, 0]
        chosen = torch.randperm(cells.numel(), generator=generator)[:POSITIONS].to(output.device)
        image, row, column = places = torch.unravel_index(chosen, cells.shape)
        samples[name] = places, output[image, :, row, column][:, list(matches[name].values())]

    def fit(name: str, conv: nn.Module, arguments: Sequence[Tensor]) -> None:
        places, targets = samples.pop(name)
        _fit(layers[name], list(matches[name]), _patches(layers[name].conv, arguments[0], *places), targets)

    with ExitStack() as hooks, without_tf32():
        for name in (name for name in matches if layers[name].conv.groups == 1):
            hooks.enter_context(stock_layers[name].conv.register_forward_hook(partial(remember, name)))
            hooks.enter_context(layers[name].conv.register_forward_pre_hook(partial(fit, name)))
        for detector in (stock, network):
            update_bn([images], detector.to(images.device))
            detector.cpu()


def _patches(conv: nn.Conv2d, x: Tensor, image: Tensor, row: Tensor, column: Tensor) -> Tensor:
    """Return the conv's input patches at these places of its output, as [positions, inputs × kernel × kernel]."""
    kernel, stride = conv.kernel_size[0], conv.stride[0]
    windows = pad(x, [kernel // 2] * 4).unfold(2, kernel, stride).unfold(3, kernel, stride)
    return windows[image, :, row, column].flatten(1)


def _fit(layer: Any, rows: list[int], patches: Tensor, targets: Tensor) -> None:
    weight = layer.conv.weight[rows].flatten(1)
    x, y = patches - patches.mean(0), targets - targets.mean(0)
    errors = y - x @ weight.T
    if errors.norm() <= NEGLIGIBLE * y.norm():
        return
    gram, (positions, unknowns) = x.T @ x, x.shape
    gram.diagonal().add_((RIDGE + SCARCITY_RIDGE * unknowns / positions) * gram.diagonal().mean() + 1e-6)
    weight += torch.linalg.solve(gram.cpu(), (x.T @ errors).cpu()).T.to(weight.device)
    layer.conv.weight[rows] = weight.view(len(rows), *layer.conv.weight.shape[1:])
    if layer.bn:
        # The fit explains only part of the variance, and BatchNorm would scale that part up to the whole.
        layer.bn.weight[rows] *= ((x @ weight.T).std(0) / (y.std(0) + 1e-12)).clamp(0.1, 1)
    else:
        layer.conv.bias[rows] = targets.mean(0) - weight @ patches.mean(0)
