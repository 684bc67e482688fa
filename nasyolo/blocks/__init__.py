"""The registry of attention blocks. It imports no torch: a block's module is imported when one is built."""

from nasyolo.blocks.kind import BlockKind, Branches, DilatedKernel, Epochs, Groups, Kernel, KernelFromWidth, Reduction
from nasyolo.utils.options import Flag, Whole, Word

BLOCKS = {
    "se": BlockKind("SE", "nasyolo.blocks.se:SqueezeExcite", {"reduction": Reduction(16)}),
    "eca": BlockKind("ECA", "nasyolo.blocks.eca:EfficientChannel", {"kernel": KernelFromWidth(None)}),
    "cbam": BlockKind("CBAM", "nasyolo.blocks.cbam:CBAM", {"reduction": Reduction(16), "kernel": Kernel(7)}),
    "ca": BlockKind("CA", "nasyolo.blocks.ca:Coordinate", {"reduction": Reduction(32, minimum=8)}),
    "lka": BlockKind(
        "LKA", "nasyolo.blocks.lka:LargeKernel", {"kernel": DilatedKernel(21), "dilation": Whole(3, high=16)}
    ),
    "triplet": BlockKind(
        "Triplet",
        "nasyolo.blocks.triplet:Triplet",
        {
            "kernel": Kernel(7),
            "reduction": Reduction(None),
            "norm": Word("batch", ("batch", "layer")),
            "warmup_epochs": Epochs(0, 0, 100_000),
            "branches": Branches("chw"),
        },
    ),
    "cot": BlockKind(
        "CoT",
        "nasyolo.blocks.cot:CoT",
        {
            "kernel": Kernel(3),
            "reduction": Reduction(1),
            "groups": Groups(1),
            "gate": Word("sigmoid", ("sigmoid", "tanh")),
            "replace": Flag(),
        },
    ),
    "cotnet": BlockKind("CoTNet", "nasyolo.blocks.cotnet:CoTNet", {"kernel": Kernel(3)}, channel_multiple=8),
}
