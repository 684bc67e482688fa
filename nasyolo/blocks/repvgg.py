"""RepVGG: Ding et al., 2021. It trains with extra branches, and deploys as one 3×3 conv."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.utils.fusion import fuse_conv_bn_eval, fuse_conv_bn_weights

from nasyolo.blocks.layers import ConvNorm, batch_norm, zero_


class RepVGG(nn.Module):
    """Reuses a 3×3 unit's conv, BatchNorm and activation, and adds branches beside the conv."""

    def __init__(self, unit: Any, *, published: bool, identity: bool = True) -> None:
        super().__init__()
        self.conv, self.bn, self.act = unit.conv, unit.bn, unit.act
        inputs, outputs, stride = self.conv.in_channels, self.conv.out_channels, self.conv.stride[0]
        pointwise = ConvNorm(inputs, outputs, 1, stride, self.conv.groups)
        self.branches = nn.ModuleDict({"pointwise": pointwise})
        if identity and stride == 1 and inputs == outputs:
            self.branches["identity"] = batch_norm(outputs)
        if not published:
            for branch in self.branches.values():
                zero_(getattr(branch, "bn", branch))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn(self.conv(x))
        for branch in self.branches.values():
            y = y + branch(x)
        return self.act(y)

    def fold(self) -> None:
        if not self.branches:
            return
        merged = fuse_conv_bn_eval(self.conv, self.bn)
        in_group = torch.eye(self.conv.in_channels // self.conv.groups).to(self.conv.weight)
        identity = in_group.repeat(self.conv.groups, 1)[:, :, None, None]
        branch: Any
        for name, branch in self.branches.items():
            kernel, norm = (identity, branch) if name == "identity" else (branch.conv.weight, branch.bn)
            weight, bias = fuse_conv_bn_weights(
                kernel, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            merged.weight.data += pad(weight, (1, 1, 1, 1))
            merged.bias.data += bias
        self.conv, self.bn = merged, nn.Identity()
        self.branches.clear()
