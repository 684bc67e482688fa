"""Encodes an architecture as numeric features, so that similar candidates are close together."""

import math
from collections import Counter
from functools import lru_cache

from nasyolo.search.sampling.gaussian_process import Features, encode
from nasyolo.space import Architecture
from nasyolo.space.architecture import Prune

# A block moves a score far less than doubling the input or the width does.
BLOCK_WEIGHT, DETAIL_WEIGHT = 0.25, 0.1
PRUNED_WEIGHT, ACTIVATION_WEIGHT, INT8_WEIGHT = 0.5, 0.35, 0.15


def shape_features(architecture: Architecture) -> dict[str, float]:
    """Return the features of the network without its blocks."""
    shape, size = architecture.shape, architecture.imgsz
    features = encode({"model": architecture.model, "side": math.sqrt(size.pixels), "width": shape.width})
    features |= encode({"head_width": shape.head_width, "depth": shape.depth, "oblong": max(size) / min(size)}, 0.6)
    return features | {f"p{level}": 0.7 for level in shape.levels.detecting}


@lru_cache(maxsize=10_000)
def features(architecture: Architecture, prune: Prune | None = None) -> Features:
    """`prune` is what the space asked for. An architecture that has got its table no longer says that."""
    attention = architecture.attention
    recipe = {f"train.{key}": _number_or_word(key, value) for key, value in architecture.recipe.to_dict().items()}
    return {
        **shape_features(architecture),
        **({"pruned": PRUNED_WEIGHT} if architecture.is_pruned else {}),
        **({architecture.activation: ACTIVATION_WEIGHT} if architecture.changes_activation else {}),
        **({"int8": INT8_WEIGHT} if architecture.precision == "int8" else {}),
        **(encode({"kept": prune}) if isinstance(prune, float) else {}),
        **encode(recipe | {"start": architecture.start}),
        **encode({site: block.name for site, block in attention}, BLOCK_WEIGHT),
        **encode({f"{site} as": str(block) for site, block in attention}, DETAIL_WEIGHT),
        **{name: DETAIL_WEIGHT * count for name, count in Counter(block.name for _, block in attention).items()},
        **{f"repvgg.{stage}": DETAIL_WEIGHT for stage in architecture.repvgg},
    }


def _number_or_word(key: str, value: object) -> float | str:
    """Rates lie on a scale, around the usual one. Other settings are only the same or different."""
    return value / 0.003 if key == "lr" and isinstance(value, float) else str(value)
