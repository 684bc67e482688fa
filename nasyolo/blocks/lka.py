"""Large Kernel Attention: Guo et al., 2022."""

from torch import Tensor, nn

from nasyolo.blocks.kind import dilated_taps


class LargeKernel(nn.Module):
    def __init__(self, channels: int, *, published: bool, kernel: int, dilation: int) -> None:
        super().__init__()
        taps = dilated_taps(kernel, dilation)
        padding, uneven = divmod(dilation * (taps - 1), 2)
        self.local = nn.Conv2d(channels, channels, 2 * dilation - 1, padding=dilation - 1, groups=channels)
        self.pad = nn.ZeroPad2d((0, 1, 0, 1)) if uneven else nn.Identity()
        self.dilated = nn.Conv2d(channels, channels, taps, padding=padding, dilation=dilation, groups=channels)
        self.mix = nn.Conv2d(channels, channels, 1)
        if not published:
            for parameter, start in zip(self.mix.parameters(), (0, 1), strict=True):
                nn.init.constant_(parameter, start)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.mix(self.dilated(self.pad(self.local(x))))
