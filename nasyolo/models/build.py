"""Builds the network of an architecture, and loads weights into it."""

from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name

from torch import Tensor, nn

from nasyolo.blocks import BLOCKS
from nasyolo.blocks.layers import folded
from nasyolo.families import MODELS, layout_of
from nasyolo.families.detector import HEAD_KEYS, Detector
from nasyolo.families.shape import STOCK, Shape
from nasyolo.models.refit import refit
from nasyolo.models.transfer import transfer_weights
from nasyolo.space import Architecture, Block
from nasyolo.utils.errors import InputError

# Returns a batch of training images. It is called only when weights must be fitted to another shape.
Examples = Callable[[], Tensor]


def _family(model: str) -> type[Detector]:
    return resolve_name(MODELS[model].implementation)


def bare_network(model: str, classes: int, class_width: int | None = None, shape: Shape = STOCK) -> Detector:
    """Return a network with no blocks. `class_width` applies only when the shape keeps the stock widths."""
    class_width = class_width if shape.width == shape.head_width == 1 and not shape.channels else None
    return _family(model)(layout_of(model, shape, classes, class_width), classes)


def class_width_in(model: str, tensors: Mapping[str, Tensor]) -> int | None:
    """Return the width of the class branches in these weights, which may have the official names."""
    family = _family(model)
    predictors = {f"{family.class_predictors[0].format(key)}.weight" for key in HEAD_KEYS.values()}
    return next((tensor.shape[1] for name, tensor in tensors.items() if family.local_name(name) in predictors), None)


def build(
    architecture: Architecture,
    classes: int,
    pretrained: Mapping[str, Tensor] | None = None,
    class_width: int | None = None,
    examples: Examples | None = None,
    trained_with: str | None = None,
) -> Detector:
    """Build a network. `pretrained` holds a stock model's weights, and is loaded before blocks rename any layer.

    `trained_with` is their activation, if that may differ from the architecture's.
    """
    network = bare_network(architecture.model, classes, class_width, architecture.shape)
    network.set_priors(*architecture.imgsz)
    if pretrained is not None:
        network.use_activation(trained_with or architecture.activation)
        _load(network, pretrained, examples)
    network.use_activation(architecture.activation)
    return add_blocks(network, architecture)


def add_blocks(network: Detector, architecture: Architecture) -> Detector:
    published = architecture.start == "published"
    # RepVGG goes first, or it would also replace the 3×3 convs of the blocks inside a stage.
    for stage in architecture.repvgg:
        network.add_repvgg(stage, published=published)
    for site, block in architecture.attention:
        # The space was checked without the data, and a head may widen with the number of classes.
        if problem := block.misfit(network.layout, site):
            raise InputError(f"With {network.classes} classes, {problem}")
        network.attach(site, partial(_make_block, block, architecture.start), replacing=block.replaces)
    return network


def _make_block(block: Block, start: str, inputs: int, outputs: int) -> nn.Module:
    options = dict(block.options)
    if "replace" in options:
        options["replace"] = outputs if block.replaces else None
    module = resolve_name(BLOCKS[block.name].implementation)(inputs, published=start == "published", **options)
    for part in list(module.modules()) if start == "calibrated" else ():
        if callable(calibrate := getattr(part, "calibrate", None)):
            calibrate()
    return module


def restore(architecture: Architecture, classes: int, state: Mapping[str, Tensor], is_folded: bool = False) -> Detector:
    """Build a network from the complete state dict of the same architecture."""
    network = build(architecture, classes, class_width=class_width_in(architecture.model, state))
    network = folded(network) if is_folded else network
    # Up to model format 2, SE had no statistics. Fresh ones change nothing.
    fresh = {name: tensor for name, tensor in network.state_dict().items() if ".standardise." in name}
    network.load_state_dict({**fresh, **state})
    return network


def loads_without_transfer(network: Detector, pretrained: Mapping[str, Tensor]) -> bool:
    """Return whether stock weights load into this network as they are, with no weight transfer."""
    layout = network.layout
    return layout.shape == STOCK and class_width_in(layout.model, pretrained) in (None, layout.groups["head.cls.p3"])


def _load(network: Detector, pretrained: Mapping[str, Tensor], examples: Examples | None) -> None:
    model, is_stock = network.layout.model, loads_without_transfer(network, pretrained)
    stock = network if is_stock else bare_network(model, network.classes, class_width_in(model, pretrained))
    tensors = matching_tensors(stock, pretrained)
    stock.load_state_dict(tensors, strict=False)
    loaded = [parameter for name, parameter in stock.named_parameters() if name in tensors and parameter.requires_grad]
    if is_stock:
        network.loaded_parameters = sum(parameter.numel() for parameter in loaded)
        return
    stock.use_activation(network.activation)
    matches = transfer_weights(stock, network, set(loaded))
    if examples:
        refit(stock, network, matches, examples())


def matching_tensors(network: Detector, pretrained: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors whose name and shape the network has, under the network's names."""
    state = network.state_dict()
    renamed = renamed_for(network, pretrained)
    return {name: tensor for name, tensor in renamed.items() if name in state and state[name].shape == tensor.shape}


def renamed_for(network: Detector, pretrained: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return network.with_all_heads({network.local_name(name): tensor for name, tensor in pretrained.items()})
