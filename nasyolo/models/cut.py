"""Removes channels physically: builds the narrower network, and cuts every tensor of the wider one to fit it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from nasyolo.families.detector import Detector
from nasyolo.families.layers import convs_of
from nasyolo.models.build import build
from nasyolo.models.transfer import channels_in, match_channels
from nasyolo.space import Architecture

# For each group, the indices of the channels that stay.
type Kept = Mapping[str, Sequence[int]]


class Cut:
    """`network` has the architecture's widths and the kept channels' weights. A call cuts another tensor alike."""

    def __init__(self, wider: Detector, architecture: Architecture, kept: Kept) -> None:
        self.network = build(architecture, wider.classes)
        self.network.loaded_parameters = round(wider.loaded_share * sum(p.numel() for p in self.network.parameters()))
        self._wider, self._kept, self._indices = wider, kept, dict[str, list[Sequence[int]]]()
        state, layers = wider.state_dict(), convs_of(wider)
        for name, layer in convs_of(self.network).items():
            state |= self._index_layer(name, layers[name], layer)
        for name, block in self.network.named_modules():
            if "between" in vars(block):
                self._index_block(name, block, state)
        self.network.load_state_dict({name: self(name, state[name]) for name in self.network.state_dict()})

    def __call__(self, name: str, tensor: Tensor) -> Tensor:
        """Cut a tensor that has the shape of the wider network's tensor of this name, such as an optimiser's moment."""
        for axis, index in enumerate(self._indices.get(name, [])[: tensor.ndim]):
            if len(index) < tensor.shape[axis]:
                tensor = tensor.index_select(axis, torch.tensor(index, device=tensor.device))
        return tensor

    def undone(self, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return a state dict of the wider network, given one of the narrower. What was cut away is zero."""
        wider = {name: torch.zeros_like(tensor) for name, tensor in self._wider.state_dict().items()}
        for name, tensor in state.items():
            places = self(name, torch.arange(wider[name].numel()).view_as(wider[name]))
            wider[name].view(-1)[places] = tensor
        return wider

    def _positions(self, before: Sequence[str], after: Sequence[str], heads: int = 1) -> list[int]:
        sources = ((group, self._kept[group][index]) for group, index in channels_in(self.network, after, heads))
        return list(match_channels(sources, channels_in(self._wider, before, heads)).values())

    def _index_layer(self, name: str, before: Any, layer: Any) -> dict[str, Tensor]:
        """Record the layer's rows and columns. Return its conv's weight if that must change before it is cut."""
        rows: Sequence[int] = range(layer.conv.out_channels)
        columns: Sequence[int] = range(before.conv.weight.shape[1])
        if layer.outputs:
            rows = self._positions(before.outputs, layer.outputs, layer.heads)
        if layer.inputs and layer.inputs != layer.outputs:
            columns = self._positions(before.inputs, layer.inputs)
        self._indices |= {key: [rows, columns] for key in layer.state_dict(prefix=f"{name}.")}
        if len(before.inputs) == len(layer.inputs):
            return {}
        # A removed bottleneck passes its input on, so the weights that read its output now read that.
        weight, widths = before.conv.weight.detach().clone(), [self._wider.layout.groups[g] for g in before.inputs]
        parts, last = weight.split(widths, 1), len(layer.inputs) - 1
        for group, part in zip(before.inputs[last + 1 :], parts[last + 1 :], strict=True):
            if group == layer.inputs[last]:
                parts[last].add_(part)
        return {f"{name}.conv.weight": weight}

    def _index_block(self, name: str, block: Any, state: Mapping[str, Tensor]) -> None:
        """Find a block's channel axes by their sizes, which works for a user's block too."""
        tensors = block.state_dict(prefix=f"{name}.")
        for key, tensor in tensors.items():
            self._indices[key] = []
            for axis, (before, after) in enumerate(zip(state[key].shape, tensor.shape, strict=True)):
                group = block.between[axis == 0 and key == next(reversed(tensors))]  # the last layer gives the output
                width, kept = self._wider.layout.groups[group], self._kept[group]
                copies = [start + index for start in range(0, before, width) for index in kept]
                is_channels = before % width == 0 and len(copies) == after
                self._indices[key].append(copies if is_channels else range(after))
