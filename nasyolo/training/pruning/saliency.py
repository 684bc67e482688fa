"""Estimates how much the loss would rise without each channel, by first-order Taylor (Molchanov et al., 2019)."""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from nasyolo.families.detector import Detector
from nasyolo.families.layers import convs_of
from nasyolo.models.transfer import channels_in

DECAY = 0.97
# Older steps have faded from the mean.
MEMORY_STEPS = 100


class Saliency:
    """The running mean of (γ·∂γ + β·∂β)², summed before squaring over all the BatchNorms that feed a channel."""

    def __init__(self, network: Detector, earlier: Mapping[str, np.ndarray] | None = None) -> None:
        self._groups = groups = network.layout.groups
        starts = dict(zip(groups, accumulate(groups.values(), initial=0), strict=False))
        self._parameters, positions = list[Tensor](), list[int]()
        for layer in convs_of(network).values():
            channels = [starts[group] + index for group, index in channels_in(network, layer.outputs, layer.heads)]
            for norm in (module for module in layer.modules() if isinstance(module, nn.BatchNorm2d)):
                self._parameters += [norm.weight, norm.bias]
                positions += 2 * channels
        device = self._parameters[0].device
        self._positions = torch.tensor(positions, device=device)
        self.values = torch.zeros(sum(groups.values()), device=device)
        if earlier:
            self.values.copy_(torch.from_numpy(np.concatenate([earlier[group] for group in groups])))

    @torch.no_grad()
    def update(self) -> None:
        """Take in the gradients of the last step."""
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._parameters]
        effects = (torch.cat(self._parameters) * torch.cat(gradients)).nan_to_num(0, 0, 0)  # fp16 may overflow
        # Unlike `index_add`, this sums in a fixed order on a GPU, so several devices choose the same channels.
        summed = torch.zeros_like(self.values).index_put_((self._positions,), effects, accumulate=True)
        self.values.lerp_(summed.square(), 1 - DECAY)

    def by_group(self) -> dict[str, np.ndarray]:
        parts = self.values.cpu().split(list(self._groups.values()))
        return {group: part.numpy() for group, part in zip(self._groups, parts, strict=True)}
