"""Makes up for dropped channels and levels: each carried conv is fitted by least squares to what it put out before."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.optim.swa_utils import update_bn

from nasyolo.families.detector import Detector
from nasyolo.models.channel_graph import Layer, layers_of
from nasyolo.models.transfer import Matched
from nasyolo.utils.hardware import without_tf32

POSITIONS = 4096
# The pull towards the carried weights: a floor, and a part that grows with the unknowns for each position.
RIDGE, SCARCITY_RIDGE = 0.01, 0.2
NEGLIGIBLE = 1e-4


@torch.no_grad()
def refit(stock: Detector, network: Detector, outputs: Mapping[str, Matched], images: Tensor) -> None:
    """In one pass, so that each layer is fitted to the inputs that the layers fitted before it give."""
    theirs, ours = layers_of(stock), layers_of(network)
    wanted: dict[str, tuple[Sequence[Tensor], Tensor]] = {}
    draws = torch.Generator().manual_seed(0)

    def remember(name: str, conv: nn.Module, arguments: object, output: Tensor) -> None:
        cells = output[:, 0]
        chosen = torch.randperm(cells.numel(), generator=draws)[:POSITIONS].to(output.device)
        image, row, column = places = torch.unravel_index(chosen, cells.shape)
        wanted[name] = places, output[image, :, row, column][:, outputs[name].stock]

    def fit(name: str, conv: nn.Module, arguments: Sequence[Tensor]) -> None:
        places, targets = wanted.pop(name)
        _fit(ours[name], outputs[name].own, _patches(ours[name].conv, arguments[0], *places), targets)

    with ExitStack() as hooks, without_tf32():
        for name in (name for name in outputs if not ours[name].is_depthwise):
            hooks.enter_context(theirs[name].conv.register_forward_hook(partial(remember, name)))
            hooks.enter_context(ours[name].conv.register_forward_pre_hook(partial(fit, name)))
        for each in (stock, network):
            update_bn([images], each.to(images.device))
            each.cpu()


def _patches(conv: nn.Conv2d, x: Tensor, image: Tensor, row: Tensor, column: Tensor) -> Tensor:
    """[positions, inputs × kernel × kernel]: what the conv sees at those places of its output."""
    kernel, stride = conv.kernel_size[0], conv.stride[0]
    windows = pad(x, [kernel // 2] * 4).unfold(2, kernel, stride).unfold(3, kernel, stride)
    return windows[image, :, row, column].flatten(1)


def _fit(layer: Layer, rows: list[int], patches: Tensor, targets: Tensor) -> None:
    weight = layer.conv.weight[rows].flatten(1)
    x, y = patches - patches.mean(0), targets - targets.mean(0)
    errors = y - x @ weight.T
    if errors.norm() <= NEGLIGIBLE * y.norm():
        return
    gram, (positions, unknowns) = x.T @ x, x.shape
    gram.diagonal().add_((RIDGE + SCARCITY_RIDGE * unknowns / positions) * gram.diagonal().mean() + 1e-6)
    weight += torch.linalg.solve(gram.cpu(), (x.T @ errors).cpu()).T.to(weight.device)
    layer.conv.weight[rows] = weight.view(len(rows), *layer.conv.weight.shape[1:])
    if layer.norm:
        # BatchNorm would stretch the part that could be explained to the size of the whole.
        layer.norm.weight[rows] *= ((x @ weight.T).std(0) / (y.std(0) + 1e-12)).clamp(0.1, 1)
    elif layer.conv.bias is not None:
        layer.conv.bias[rows] = targets.mean(0) - weight @ patches.mean(0)
