"""From an architecture to a network."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pkgutil import resolve_name

from torch import Tensor

from nasyolo.blocks import BLOCKS
from nasyolo.families import MODELS, layout_of
from nasyolo.families.detector import Detector
from nasyolo.families.shape import STOCK, Shape
from nasyolo.models.checkpoint import Checkpoint
from nasyolo.models.refit import refit
from nasyolo.models.transfer import transfer_weights
from nasyolo.space import Architecture, Block
from nasyolo.utils.errors import InputError

# Gives a batch of training images. It is called only where weights have to be fitted to another shape.
Examples = Callable[[], Tensor]


def bare_network(model: str, classes: int, class_width: int | None = None, shape: Shape = STOCK) -> Detector:
    """With nothing attached. `class_width` is the stock shape's, so a head of another width has no use for it."""
    kept = class_width if shape.width == shape.head_width == 1 else None
    network: Detector = resolve_name(MODELS[model].implementation)(layout_of(model, shape), classes, kept)
    return network


def class_width_in(model: str, tensors: Mapping[str, Tensor]) -> int | None:
    family: type[Detector] = resolve_name(MODELS[model].implementation)
    return family.class_width_in(tensors)


def kept_class_width(checkpoint: Checkpoint, model: str, classes: Sequence[str]) -> int | None:
    """Fine-tuning from COCO, Ultralytics keeps class branches wider than it would build for the new classes."""
    is_own = checkpoint.classes and set(checkpoint.classes) <= set(classes)
    return class_width_in(model, checkpoint.tensors) if is_own else None


def build(
    architecture: Architecture,
    classes: int,
    pretrained: Mapping[str, Tensor] | None = None,
    class_width: int | None = None,
    examples: Examples | None = None,
) -> Detector:
    """`pretrained` is a stock model's. It is loaded before anything is attached, so that no renamed layer loses it."""
    network = bare_network(architecture.model, classes, class_width, architecture.shape)
    network.set_priors(*architecture.imgsz)
    if pretrained is not None:
        _load(network, pretrained, examples)
    return with_blocks(network, architecture)


def with_blocks(network: Detector, architecture: Architecture) -> Detector:
    published = architecture.start == "published"
    # RepVGG goes first, or it would take over the 3×3 convs of blocks inside a stage.
    for stage in architecture.repvgg:
        network.add_repvgg(stage, published=published)
    for site, block in architecture.attention:
        _attach(network, site, block, published)
    return network


def build_from(
    checkpoint: Checkpoint, architecture: Architecture, classes: Sequence[str], examples: Examples | None = None
) -> Detector:
    """Classes that the checkpoint knows by name keep their part of its head, in whatever order they come."""
    known = {own: checkpoint.classes.index(name) for own, name in enumerate(classes) if name in checkpoint.classes}
    if not known:
        return build(architecture, len(classes), checkpoint.tensors, examples=examples)
    model = architecture.model
    fresh = build(architecture.stock(), len(classes), class_width=class_width_in(model, checkpoint.tensors))
    tensors = {fresh.own_name(name): tensor for name, tensor in checkpoint.tensors.items()}
    for predictor in fresh.class_predictors:
        own = fresh.get_submodule(predictor).state_dict(prefix=f"{predictor}.")
        if all(
            name in tensors and tensors[name].shape == (len(checkpoint.classes), *own[name].shape[1:]) for name in own
        ):
            for name, rows in own.items():
                rows[list(known)] = tensors[name][list(known.values())]
        tensors |= own
    return build(architecture, len(classes), tensors, kept_class_width(checkpoint, model, classes), examples)


def restore(architecture: Architecture, classes: int, state: Mapping[str, Tensor]) -> Detector:
    """From the whole state dict of this very architecture."""
    network = build(architecture, classes, class_width=class_width_in(architecture.model, state))
    network.load_state_dict(state)
    return network


def takes_whole(network: Detector, pretrained: Mapping[str, Tensor]) -> bool:
    layout = network.layout
    return layout.shape == STOCK and network.class_width_in(pretrained) in (None, layout.channels["head.cls.p3"])


def _load(network: Detector, pretrained: Mapping[str, Tensor], examples: Examples | None) -> None:
    is_alike = takes_whole(network, pretrained)
    stock = (
        network if is_alike else bare_network(network.layout.model, network.classes, network.class_width_in(pretrained))
    )
    tensors = fitting_tensors(stock, pretrained)
    stock.load_state_dict(tensors, strict=False)
    if is_alike:
        network.loaded = sum(p.numel() for name, p in network.named_parameters() if name in tensors and p.requires_grad)
        return
    outputs = transfer_weights(stock, network, tensors.keys())
    if examples:
        refit(stock, network, outputs, examples())


def _attach(network: Detector, site: str, block: Block, published: bool) -> None:
    layout, options = network.layout, dict(block.options)
    # The space was checked without the data, and a head may widen with the number of classes.
    if problem := block.misfit(layout, site):
        raise InputError(f"With {network.classes} classes, {problem}")
    if "replace" in options:
        options["replace"] = layout.channels[site] if block.replaces else None
    make = resolve_name(BLOCKS[block.name].implementation)
    network.attach(
        site, partial(make, block.width(layout, site), published=published, **options), replacing=block.replaces
    )


def fitting_tensors(network: Detector, official: Mapping[str, Tensor]) -> dict[str, Tensor]:
    own = network.state_dict()
    renamed = {network.own_name(name): tensor for name, tensor in official.items()}
    return {name: tensor for name, tensor in renamed.items() if name in own and own[name].shape == tensor.shape}
