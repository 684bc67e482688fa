"""Builds any architecture from a checkpoint, whose classes and shape may be others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from torch import Tensor

from nasyolo.families import layout_of
from nasyolo.families.channels import heads_of
from nasyolo.families.detector import HEAD_KEYS, Detector
from nasyolo.models.build import (
    Examples,
    add_blocks,
    bare_network,
    build,
    class_width_in,
    matching_tensors,
    renamed_for,
    restore,
)
from nasyolo.models.checkpoint import Checkpoint
from nasyolo.models.cut import Cut
from nasyolo.models.unfuse import fit_norms
from nasyolo.space import Architecture


def kept_class_width(checkpoint: Checkpoint, model: str, classes: Sequence[str]) -> int | None:
    """Return the class width of a checkpoint tuned for these classes. Ultralytics keeps COCO's wider branches in it."""
    if not (checkpoint.classes and set(checkpoint.classes) <= set(classes)):
        return None
    if (own := checkpoint.own) and own.shape.channels:
        return _unpruned_class_width(own, len(classes))
    return class_width_in(model, checkpoint.tensors)


def build_from(
    checkpoint: Checkpoint, architecture: Architecture, classes: Sequence[str], examples: Examples | None = None
) -> Detector:
    """Build a network from a checkpoint. Classes that it knows by name keep their predictor rows, in any order."""
    if checkpoint.is_fused and examples:
        form = checkpoint.architecture(architecture.model, architecture.imgsz)
        fitted = fit_norms(build_from(checkpoint, form, checkpoint.classes or classes), examples())
        checkpoint = replace(checkpoint, tensors=fitted.state_dict(), is_fused=False)
    if checkpoint.own and checkpoint.own.shape.channels and checkpoint.own.shape != architecture.shape:
        checkpoint = _unpruned(checkpoint, checkpoint.own)
    tensors = _for_classes(checkpoint, checkpoint.own or architecture.stock(), classes)
    class_width = kept_class_width(checkpoint, architecture.model, classes)
    if checkpoint.own and checkpoint.own.shape == architecture.shape:
        return _with_same_shape(architecture, len(classes), tensors, class_width)
    return build(architecture, len(classes), tensors, class_width, examples, checkpoint.activation)


def _for_classes(checkpoint: Checkpoint, form: Architecture, classes: Sequence[str]) -> dict[str, Tensor]:
    known = {label: checkpoint.classes.index(name) for label, name in enumerate(classes) if name in checkpoint.classes}
    if not known:
        return checkpoint.tensors
    fresh = build(form, len(classes), class_width=class_width_in(form.model, checkpoint.tensors))
    tensors, keys = renamed_for(fresh, checkpoint.tensors), [HEAD_KEYS[level] for level in fresh.levels.detecting]
    for predictor in (name.format(key) for name in fresh.class_predictors for key in keys):
        state = fresh.get_submodule(predictor).state_dict(prefix=f"{predictor}.")
        shapes = {name: (len(checkpoint.classes), *rows.shape[1:]) for name, rows in state.items()}
        if all(name in tensors and tensors[name].shape == shape for name, shape in shapes.items()):
            for name, rows in state.items():
                rows[list(known)] = tensors[name][list(known.values())]
        tensors |= state
    return tensors


def _with_same_shape(
    architecture: Architecture, classes: int, tensors: Mapping[str, Tensor], class_width: int | None
) -> Detector:
    """Load before and after adding blocks, since one inside a bottleneck renames its conv, and the file may have it."""
    network = bare_network(architecture.model, classes, class_width, architecture.shape)
    network.set_priors(*architecture.imgsz)
    network.use_activation(architecture.activation)
    loaded = set[Tensor]()
    for change in (lambda: network, lambda: add_blocks(network, architecture)):
        network.load_state_dict(matching := matching_tensors(change(), tensors), strict=False)
        loaded |= {parameter for name, parameter in network.named_parameters() if name in matching}
    network.loaded_parameters = sum(parameter.numel() for parameter in loaded)
    return network


def _unpruned(checkpoint: Checkpoint, own: Architecture) -> Checkpoint:
    """Put the removed channels back as zeros. The output stays the same, and pruning removes them first."""
    classes = len(checkpoint.classes)
    narrow = restore(own, classes, checkpoint.tensors)
    wide = build(own.unpruned(), classes, class_width=_unpruned_class_width(own, classes))
    kept, whole = {}, wide.layout.groups
    for group, width in narrow.layout.groups.items():
        heads = heads_of(whole, group)
        kept[group] = [whole[group] // heads * head + index for head in range(heads) for index in range(width // heads)]
    return replace(checkpoint, tensors=Cut(wide, own, kept).undone(narrow.state_dict()), own=own.unpruned())


def _unpruned_class_width(own: Architecture, classes: int) -> int:
    layouts = (layout_of(own.model, form.shape, classes) for form in (own, own.unpruned()))
    return max(width for layout in layouts for name, width in layout.groups.items() if name.startswith("head.cls."))
