"""From an architecture to a network."""

from collections.abc import Mapping
from functools import partial
from pkgutil import resolve_name

from torch import Tensor

from nasyolo.blocks import BLOCKS
from nasyolo.models import MODELS
from nasyolo.models.detector import Detector
from nasyolo.space import Architecture


def stock_network(model: str, classes: int) -> Detector:
    network: Detector = resolve_name(MODELS[model].implementation)(model, classes)
    return network


def build(architecture: Architecture, classes: int, pretrained: Mapping[str, Tensor] | None = None) -> Detector:
    """The stock network gets its weights before anything is attached, so that none is lost to a renamed layer."""
    network = stock_network(architecture.model, classes)
    network.set_priors(*architecture.imgsz)
    if pretrained is not None:
        network.load_state_dict(fitting_tensors(network, pretrained), strict=False)
    # RepVGG goes first, or it would take over the 3×3 convs of blocks inside a stage.
    for stage in architecture.repvgg:
        network.add_repvgg(stage)
    for site, block in architecture.attention:
        network.attach(site, partial(resolve_name(BLOCKS[block.name].implementation), **dict(block.options)))
    return network


def fitting_tensors(network: Detector, official: Mapping[str, Tensor]) -> dict[str, Tensor]:
    own = network.state_dict()
    renamed = {network.own_name(name): tensor for name, tensor in official.items()}
    return {name: tensor for name, tensor in renamed.items() if name in own and own[name].shape == tensor.shape}
