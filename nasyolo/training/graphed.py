"""Replays a step's forward and backward passes as a CUDA graph, so that the GPU does not wait for Python."""

import warnings
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from nasyolo.families.detector import Targets

# This many real steps run before a capture, because the GPU's libraries cannot set themselves up during one.
EAGER_STEPS = 2
MIN_BOXES = 32

# Replaces the parameters' gradients, and returns the loss.
Gradients = Callable[[Tensor, Targets], Tensor]


class Graphed:
    """Wraps a `Gradients`. It captures a new graph whenever the shapes or the path through the code change."""

    # A failed capture can leave torch's allocator broken for the next, so the process goes on without graphs.
    has_failed = False

    def __init__(self, gradients: Gradients, phase: Callable[[], Hashable], device: torch.device) -> None:
        self.gradients, self.phase, self.device = gradients, phase, device
        self.graph: torch.cuda.CUDAGraph | None = None
        self._stream, self._boxes, self._steps_in_form = torch.cuda.Stream(device), MIN_BOXES, 0
        self._phase: Hashable = None
        self._form: Hashable = None
        self._static: tuple[Tensor, ...] = ()

    def __call__(self, images: Tensor, targets: Targets) -> Tensor:
        if (phase := self.phase()) != self._phase:
            self._phase, self._boxes = phase, MIN_BOXES  # images hold far fewer boxes once mosaic has ended
        while self._boxes < targets.boxes.shape[1]:
            self._boxes *= 2
        inputs = images, *targets.padded(self._boxes)
        if (form := (images.shape, self._boxes, phase)) != self._form:
            self._form, self._steps_in_form, self.graph, self._static = form, 0, None, ()
        self._steps_in_form += 1
        with torch.cuda.device(self.device):
            if self._steps_in_form == EAGER_STEPS:
                torch.cuda.empty_cache()  # frees the last graph's memory, which its gradients held until now
            elif self._steps_in_form == EAGER_STEPS + 1 and not self.has_failed:
                self._capture(inputs)
            return self._replay(self.graph, inputs) if self.graph else self._run_eagerly(inputs)

    def _run_eagerly(self, inputs: tuple[Tensor, ...]) -> Tensor:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            loss = self.gradients(inputs[0], Targets(*inputs[1:]))
        torch.cuda.current_stream().wait_stream(self._stream)
        return loss

    def _capture(self, inputs: tuple[Tensor, ...]) -> None:
        graph, (images, *targets) = torch.cuda.CUDAGraph(), map(Tensor.clone, inputs)
        try:
            # The outer context restores the current stream, which a failed capture does not.
            with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph, stream=self._stream):
                loss = self.gradients(images, Targets(*targets))
        except RuntimeError as error:
            Graphed.has_failed = True
            warnings.warn(f"Training goes on without CUDA graphs, and more slowly: {error}", stacklevel=1)
        else:
            self.graph, self._static = graph, (images, *targets, loss)

    def _replay(self, graph: torch.cuda.CUDAGraph, inputs: tuple[Tensor, ...]) -> Tensor:
        *slots, loss = self._static
        for slot, tensor in zip(slots, inputs, strict=True):
            slot.copy_(tensor)
        graph.replay()
        return loss.clone()
