"""Squeeze-and-Excitation: Hu et al., 2018."""

from torch import Tensor, nn
from torch.nn.functional import batch_norm

from nasyolo.blocks.layers import ChannelMLP, Gated

MIN_IMAGES = 4


class Standardise(nn.BatchNorm2d):
    """Brings out how the channel means differ between images, which is little beside their size."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-3, momentum=0.03, affine=False)
        self.running_var -= self.eps  # so that it does nothing until it has seen a batch

    def forward(self, means: Tensor) -> Tensor:
        if len(means) < MIN_IMAGES:  # too few for statistics of their own
            return batch_norm(means, self.running_mean, self.running_var, eps=self.eps)
        return super().forward(means)


class SqueezeExcite(Gated):
    def __init__(self, channels: int, *, published: bool, reduction: int) -> None:
        super().__init__(published)
        self.standardise: nn.Module = nn.Identity()
        self.mlp = ChannelMLP(channels, reduction)
        self.init_gates("mlp.excite")

    def calibrate(self) -> None:
        super().calibrate()
        self.standardise = Standardise(self.mlp.squeeze.in_channels)

    def weights(self, x: Tensor) -> Tensor:
        return self.gate(self.mlp(self.standardise(x.mean((2, 3), keepdim=True))))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weights(x)

    def fold(self) -> None:
        if isinstance(norm := self.standardise, Standardise):
            weight, bias = (parameter.data for parameter in self.mlp.squeeze.parameters())
            weight *= (norm.running_var + norm.eps).rsqrt()[:, None, None]
            bias -= weight.flatten(1) @ norm.running_mean
            self.standardise = nn.Identity()
