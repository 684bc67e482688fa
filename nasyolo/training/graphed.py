"""Replays a step's forward and backward passes as a CUDA graph, so that the GPU does not wait for Python."""

import warnings
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from nasyolo.families.detector import Targets

# The GPU's libraries set themselves up in these steps, which they cannot do in a capture. They are real training.
EAGER_STEPS = 2
LEAST_BOXES = 32

# Replaces the parameters' gradients, and returns the loss.
Gradients = Callable[[Tensor, Targets], Tensor]


class Graphed:
    """A graph holds one set of shapes and one path through the code, so it is captured anew when either changes."""

    # A failed capture can leave torch's allocator unfit for another, so the process goes on without graphs.
    has_failed = False

    def __init__(self, gradients: Gradients, phase: Callable[[], Hashable], device: torch.device) -> None:
        self.gradients, self.phase, self.device = gradients, phase, device
        self.graph: torch.cuda.CUDAGraph | None = None
        self._stream, self._boxes, self._alike_steps = torch.cuda.Stream(device), LEAST_BOXES, 0
        self._phase: Hashable = None
        self._form: Hashable = None
        self._static: tuple[Tensor, ...] = ()

    def __call__(self, images: Tensor, targets: Targets) -> Tensor:
        if (phase := self.phase()) != self._phase:
            self._phase, self._boxes = phase, LEAST_BOXES  # images hold far fewer once mosaic has ended
        while self._boxes < targets.boxes.shape[1]:
            self._boxes *= 2
        inputs = images, *targets.padded(self._boxes)
        if (form := (images.shape, self._boxes, phase)) != self._form:
            self._form, self._alike_steps, self.graph, self._static = form, 0, None, ()
        self._alike_steps += 1
        with torch.cuda.device(self.device):
            if self._alike_steps == EAGER_STEPS:
                torch.cuda.empty_cache()  # the last graph's memory, which its gradients held until now
            elif self._alike_steps == EAGER_STEPS + 1 and not self.has_failed:
                self._capture(inputs)
            return self._replay(self.graph, inputs) if self.graph else self._eagerly(inputs)

    def _eagerly(self, inputs: tuple[Tensor, ...]) -> Tensor:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            loss = self.gradients(inputs[0], Targets(*inputs[1:]))
        torch.cuda.current_stream().wait_stream(self._stream)
        return loss

    def _capture(self, inputs: tuple[Tensor, ...]) -> None:
        graph, (images, *targets) = torch.cuda.CUDAGraph(), (each.clone() for each in inputs)
        try:
            # The outer context puts the stream back, which a failed capture does not.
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
