"""The attention blocks that a space can name. Their modules, and torch, load only when one is built."""

from nasyolo.blocks.kind import BlockKind, Groups, Kernel, Reach, Reduction
from nasyolo.options import Whole

BLOCKS = {
    "se": BlockKind("SE", "nasyolo.blocks.se:SqueezeExcite", {"reduction": Reduction(16)}),
    "lka": BlockKind("LKA", "nasyolo.blocks.lka:LargeKernel", {"kernel": Reach(21), "dilation": Whole(3, high=16)}),
    "triplet": BlockKind(
        "Triplet", "nasyolo.blocks.triplet:Triplet", {"kernel": Kernel(7), "reduction": Reduction(None)}
    ),
    "cot": BlockKind(
        "CoT", "nasyolo.blocks.cot:CoT", {"kernel": Kernel(3), "reduction": Reduction(1), "groups": Groups(1)}
    ),
}
