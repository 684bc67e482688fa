"""Quantisation-aware fine-tuning: a folded network with rounded weights and features imitates its float self."""

import copy
import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from nasyolo.blocks.layers import folded
from nasyolo.families.detector import Detector
from nasyolo.families.layers import convs_of
from nasyolo.inference.int8 import SILU_FLOOR, WEIGHT_LIMIT
from nasyolo.utils.hardware import move_model

STEPS = 100
# Adam moves a value by about its rate in each step. That of the weights is in steps of the int8 grid.
WEIGHT_RATE, BIAS_RATE = 0.01, 1e-4


class RoundedConv(nn.Module):
    """Stands in for a conv. In eval mode it is the float conv, and records the mean of its input."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.float_conv: Any = conv
        largest = conv.weight.abs().amax((1, 2, 3), keepdim=True)
        self.step, self.means = largest.clamp(min=1e-12) / WEIGHT_LIMIT, list[Tensor]()
        # The converter finds the grid again from each channel's largest weight, so that one must not move.
        self.is_free = conv.weight.abs() < largest
        self.moves, self.shift = nn.Parameter(torch.zeros_like(conv.weight)), nn.Parameter(0 * largest.flatten())

    def rounded(self) -> tuple[Tensor, Tensor]:
        """Return the weight and the bias. The bias cancels the mean shift that a changed weight would cause."""
        conv, steps = self.float_conv, self.float_conv.weight / self.step + self.moves * self.is_free
        weight = self.step * torch.fake_quantize_per_tensor_affine(steps, 1.0, 0, -WEIGHT_LIMIT, WEIGHT_LIMIT)
        errors = (weight - conv.weight).sum((2, 3)).unflatten(0, (conv.groups, -1))
        drift = (errors * torch.stack(self.means).mean(0).view(conv.groups, 1, -1)).sum(2).flatten()
        return weight, self.shift - drift + (0 if conv.bias is None else conv.bias)

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            return self.float_conv._conv_forward(x, *self.rounded())
        self.means.append(x.mean((0, 2, 3)))
        return self.float_conv(x)


class RoundedFeature:
    """A forward hook. It widens its range while the module is in eval mode, and rounds to it in training mode."""

    def __init__(self, floor: float = -math.inf) -> None:
        self.floor, self.low, self.high = floor, 0.0, 1e-6

    def __call__(self, module: nn.Module, _: object, output: Tensor) -> Tensor:
        if not module.training:
            self.low = max(self.floor, min(self.low, output.min().item()))
            self.high = max(self.high, output.max().item())
            return output
        step = (self.high - self.low) / 255
        return torch.fake_quantize_per_tensor_affine(output, step, round(-self.low / step), 0, 255)


def fine_tuned(
    network: Detector, calibration: Iterable[Tensor], draw: Callable[[], Tensor], device: torch.device
) -> Detector:
    """Return a folded copy on the CPU, whose weights lie on the int8 grid. `draw` gives a batch of training images."""
    teacher = move_model(folded(network), device)
    student, convs = _with_rounding(teacher)
    with torch.no_grad():
        for images in calibration:
            student.maps(images.to(device))
    for module in student.modules():
        module.training = not isinstance(module, nn.BatchNorm2d)  # one that could not be folded keeps its statistics
    moves, shifts = zip(*((conv.moves, conv.shift) for conv in convs.values()), strict=True)
    optimizer = torch.optim.Adam([{"params": moves, "lr": WEIGHT_RATE}, {"params": shifts, "lr": BIAS_RATE}])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    for _ in range(STEPS):
        images = draw().to(device)
        optimizer.zero_grad()
        student.imitation_loss(student.maps(images), teacher.maps(images)).backward()
        optimizer.step()
        schedule.step()
    for name, conv in convs.items():
        plain: Any = teacher.get_submodule(name)
        plain.weight, plain.bias = (nn.Parameter(tensor.detach(), requires_grad=False) for tensor in conv.rounded())
    return teacher.cpu().to(memory_format=torch.contiguous_format)


def _with_rounding(deployed: Detector) -> tuple[Detector, dict[str, RoundedConv]]:
    """Return a copy that rounds as the int8 graph does, and its convs by name. Blocks keep float weights."""
    student, convs = copy.deepcopy(deployed), {}
    for name, layer in convs_of(student).items():
        key = name if layer.conv is layer else f"{name}.conv"
        convs[key] = conv = RoundedConv(layer.conv).eval()
        student.set_submodule(key, conv)
        if layer is conv.float_conv or isinstance(layer.act, nn.SiLU):  # other activations are rounded once, after
            conv.register_forward_hook(RoundedFeature(-math.inf if layer is conv.float_conv else SILU_FLOOR))
        if layer is not conv.float_conv:
            layer.register_forward_hook(RoundedFeature())
    return student, convs
