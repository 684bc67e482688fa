"""Describes an architecture in words."""

from collections.abc import Iterable, Sequence

from nasyolo.families.activations import ACTIVATIONS, SILU
from nasyolo.space.architecture import STARTS, Architecture
from nasyolo.space.block import in_words
from nasyolo.utils.grouping import grouped

# The wording for one site, and for several.
PLACES = {
    "backbone": ("after backbone stage {}", "after backbone stages {}"),
    "neck.in": ("on the neck's {} input", "on the neck's {} inputs"),
    "neck.fuse": ("before the {} fusion", "before the {} fusions"),
    "neck.stage": ("after neck stage {}", "after neck stages {}"),
    "neck.out": ("on the neck's {} output", "on the neck's {} outputs"),
    "head.in": ("at the start of the {} head", "at the start of the {} heads"),
    "head.cls": ("in the {} class branch", "in the {} class branches"),
    "head.reg": ("in the {} box branch", "in the {} box branches"),
    "inside.backbone": ("inside backbone stage {}", "inside backbone stages {}"),
    "inside.neck": ("inside neck stage {}", "inside neck stages {}"),
}
REPVGG_PLACES = {
    "backbone": ("in backbone stage {}", "in backbone stages {}"),
    "neck.stage": ("in neck stage {}", "in neck stages {}"),
}


def headline(architecture: Architecture) -> str:
    name = "stock " * architecture.is_stock + architecture.layout.name
    if prune := architecture.prune:
        name += f" (to be pruned to {'the budget' if isinstance(prune, str) else f'{prune:.0%}'})"
    name += f" at {architecture.imgsz} px"
    if architecture.changes_activation or architecture.activation != SILU:
        name += f" with {ACTIVATIONS[architecture.activation].title}"
    name += f" in {architecture.precision}" * bool(architecture.precision)
    return name + ", before `rect` is applied" * architecture.rect


def changes(architecture: Architecture) -> list[str]:
    """Return one phrase for each difference from the headline and from the default recipe."""
    sites_of = grouped((block, site) for site, block in architecture.attention)
    phrases = [f"{block} {_describe_sites(sites, PLACES)}" for block, sites in sites_of.items()]
    if architecture.repvgg:
        phrases.append(f"RepVGG {_describe_sites(architecture.repvgg, REPVGG_PLACES)}")
    if architecture.start != STARTS[0]:
        phrases.append("started as " + ("the identity" if architecture.start == "identity" else "published"))
    if settings := architecture.recipe.to_dict():
        phrases.append("trained with " + ", ".join(f"{name} {in_words(value)}" for name, value in settings.items()))
    return phrases


def sites_in_words(sites: Sequence[str], among: Iterable[str]) -> str:
    """Name the sites by a pattern if one matches exactly them. Return "" if they are several and all of `among`."""
    parts = sites[0].split(".")
    for depth in reversed(range(len(parts))):
        prefix = "".join(f"{part}." for part in parts[:depth])
        if len(sites) > 1 and list(sites) == [site for site in among if site.startswith(prefix)]:
            return prefix and f"{prefix}*"
    return ", ".join(sites)


def describe(architecture: Architecture) -> str:
    return "; ".join([headline(architecture), *changes(architecture)])


def _describe_sites(sites: Sequence[str], wording: dict[str, tuple[str, str]]) -> str:
    split = (site.rpartition(".") for site in sites)
    ends = grouped((part, end.upper() if end.startswith("p") else end) for part, _, end in split)
    return _join_with_and([wording[part][len(names) > 1].format(_join_with_and(names)) for part, names in ends.items()])


def _join_with_and(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
