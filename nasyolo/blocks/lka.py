"""Large Kernel Attention: Guo et al., 2022."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

from nasyolo.blocks.kind import dilated_taps

# Under the calibrated start, this moves the gate about as far from 1 as those of the other blocks.
MIX_GAIN = 0.6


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

    def calibrate(self) -> None:
        nn.init.normal_(self.mix.weight, std=MIX_GAIN / self.mix.in_channels**0.5)

    def forward(self, x: Tensor) -> Tensor:
        local = self.pad(self.local(x))
        # Export and FLOP counting trace the block, and must see the dilated conv.
        is_traced = not isinstance(x, Tensor) or torch.jit.is_tracing()
        spread = _interlaced(self.dilated, local) if not is_traced and x.is_cpu else self.dilated(local)
        return x * self.mix(spread)


def _interlaced(conv: Any, x: Tensor) -> Tensor:
    """Run a dilated depthwise conv as a plain one on interlaced grids of cells, which is ten times faster on a CPU."""
    step, margin = conv.dilation[0], conv.padding[0]
    height, width = (side + 2 * margin for side in x.shape[2:])
    padded = pad(x.permute(0, 2, 3, 1), (0, 0, margin, margin + -width % step, margin, margin + -height % step))
    grids = padded.unflatten(2, (-1, step)).unflatten(1, (-1, step)).permute(0, 2, 4, 1, 3, 5).flatten(0, 2)
    convolved = conv2d(grids.permute(0, 3, 1, 2), conv.weight, conv.bias, groups=conv.groups)
    merged = convolved.unflatten(0, (-1, step, step)).permute(0, 4, 1, 5, 2, 3).flatten(3, 4).flatten(1, 2)
    reach = step * (conv.kernel_size[0] - 1)
    return merged[:, : height - reach, : width - reach].permute(0, 3, 1, 2)
