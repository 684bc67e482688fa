"""Predicts latency from the widths of the channel groups. It only ranks channels: reported latencies are measured."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from nasyolo.families.channels import Widths, with_channels
from nasyolo.families.layers import convs_of
from nasyolo.models.build import bare_network
from nasyolo.space import Architecture
from nasyolo.space.size import STRIDE

# The price of one layer, of one multiply-add in a dense and in a depthwise conv, of one value that a layer reads or
# writes, of one weight, and of one pixel of the image.
type Prices = tuple[float, ...]
# ONNX Runtime's on one x86 core, in milliseconds.
USUAL_PRICES = (1e-3, 1e-8, 8e-8, 2.5e-7, 2e-7, 1e-6)
# How strongly a fit is drawn to the usual proportions, which settles the prices that the timings leave open.
RIDGE = 0.1


class CostModel:
    def __init__(self, architecture: Architecture, prices: Prices = USUAL_PRICES) -> None:
        with torch.random.fork_rng([]):
            network = bare_network(architecture.model, 1, shape=architecture.unpruned().shape).eval()
        network.drop_training_layers()
        self.prices, self._pixels, self._groups = prices, architecture.imgsz.pixels, network.layout.groups
        layers, cells = list(convs_of(network).values()), dict[Any, float]()

        def count_cells(layer: Any, _: object, arguments: object, output: torch.Tensor) -> None:
            cells[layer] = output[0, 0].numel() * self._pixels / STRIDE**2

        for layer in layers:
            layer.register_forward_hook(partial(count_cells, layer))
        with torch.no_grad():
            network.maps(torch.zeros(1, 3, STRIDE, STRIDE))
        self._cells = np.array([cells[layer] for layer in layers])
        self._taps, self._strides = np.array([(c.conv.kernel_size[0] ** 2, c.conv.stride[0] ** 2) for c in layers]).T
        self._is_depthwise = np.array([layer.inputs == layer.outputs for layer in layers])
        self._inputs = np.array([self._counts(layer.inputs, layer.conv.in_channels) for layer in layers]).T
        self._outputs = np.array([self._counts(layer.outputs, layer.conv.out_channels) for layer in layers]).T

    def _counts(self, names: Sequence[str], width: int) -> list[int]:
        """Return how often each group occurs, and last the channels that belong to no group."""
        return [*map(names.count, self._groups), 0 if names else width]

    def amounts(self, networks: Sequence[Widths]) -> np.ndarray:
        """Return a row for each network, with how much it has of each thing that has a price."""
        widths = np.array(
            [[*map(with_channels(self._groups, table).get, self._groups), 1] for table in networks], float
        )
        inputs, outputs = widths @ self._inputs, widths @ self._outputs
        exists, products = inputs * outputs > 0, outputs * self._taps * self._cells
        dense, depthwise = products * inputs * ~self._is_depthwise, products * self._is_depthwise
        values = (inputs * self._strides + outputs) * self._cells
        by_layer = [(exists * amount).sum(1) for amount in (1, dense, depthwise, values, dense / self._cells)]
        return np.stack([*by_layer, np.full(len(widths), self._pixels)], 1)

    def predict(self, networks: Sequence[Widths]) -> np.ndarray:
        return self.amounts(networks) @ self.prices

    def fit(self, networks: Sequence[Widths], latencies: Sequence[float]) -> Prices:
        """Return the prices, none of them negative, that give these latencies with the least relative error."""
        from scipy.optimize import nnls  # takes half a second to load

        shares = self.amounts(networks) * USUAL_PRICES / np.array(latencies)[:, None]
        scale = 1 / shares.sum(1).mean()
        usual = RIDGE * scale * shares.mean(0)  # the penalty is on each price's share of the latency
        factors, _ = nnls(np.vstack((scale * shares, np.diag(usual))), np.concatenate((np.ones(len(shares)), usual)))
        return tuple((scale * factors * USUAL_PRICES).tolist())
