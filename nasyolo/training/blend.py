"""Changes the activation of pretrained weights gradually, so that they adapt to it instead of breaking."""

import torch
from torch import Tensor, nn

from nasyolo.families.layers import make_activation


class Blend(nn.Module):
    """Stands in for every activation during the first `steps` of a training, and goes from the old one to the new."""

    def __init__(self, old: str, new: str, steps: int, device: torch.device) -> None:
        super().__init__()
        self.old, self.new, self.steps = make_activation(old), make_activation(new), steps
        # The new one's share. A CUDA graph reads a tensor again at each replay, where it would keep a number.
        self.share = torch.zeros((), device=device)

    def advance(self, taken: int) -> None:
        self.share.fill_(min(1.0, (taken + 1) / self.steps))

    def forward(self, x: Tensor) -> Tensor:
        return torch.lerp(self.old(x), self.new(x), self.share.to(x.dtype))
