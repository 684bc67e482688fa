"""Makes one column for every factor that varies among an ablation's rows."""

from collections.abc import Sequence
from dataclasses import asdict

from nasyolo.blocks import BLOCKS
from nasyolo.families.activations import ACTIVATIONS
from nasyolo.families.shape import FACTORS
from nasyolo.report.columns import NOTHING
from nasyolo.space.block import Block, in_words
from nasyolo.space.sites import sites_at
from nasyolo.study.effects import merge_sites
from nasyolo.study.rows import Row


def factor_columns(rows: Sequence[Row]) -> dict[str, list[str]]:
    """Return the cells by column title. A factor that follows from the variant's name gets no column."""
    archs, names = [row.architecture for row in rows], [row.variant or "" for row in rows]
    columns = {
        "model": [arch.model for arch in archs],
        "px": [str(arch.imgsz) for arch in archs],
        "levels": [str(arch.shape.levels) for arch in archs],
        **{factor: [in_words(getattr(arch.shape, factor)) for arch in archs] for factor in FACTORS},
        "activation": [ACTIVATIONS[arch.activation].title for arch in archs],
        "precision": [arch.precision or "auto" for arch in archs],
    }
    levels, blocks = [arch.shape.levels for arch in archs], [dict(arch.attention) for arch in archs]
    attention = {site: _blocks([by_site.get(site) for by_site in blocks]) for site in sites_at("attention", levels)}
    columns |= merge_sites(attention, "", "attention")
    repvgg = {site: [site in arch.repvgg for arch in archs] for site in sites_at("repvgg", levels)}
    for title, flags in merge_sites(repvgg, "RepVGG ", "").items():
        columns[title.strip()] = ["yes" if flag else NOTHING for flag in flags]
    if len({arch.start for arch in archs if arch.has_blocks}) > 1:
        columns["start"] = [arch.start if arch.has_blocks else NOTHING for arch in archs]
    recipes = [asdict(arch.recipe) for arch in archs]
    for key in recipes[0]:
        columns[key] = ["auto" if recipe[key] is None else in_words(recipe[key]) for recipe in recipes]
    needed = [title for title, cells in columns.items() if len(set(zip(names, cells, strict=True))) > len(set(names))]
    return {"variant": names} | {title: columns[title] for title in needed}


def _blocks(blocks: list[Block | None]) -> list[str]:
    """Return the blocks' names, with only the options that differ among blocks of one kind."""

    def cell(block: Block) -> str:
        same_kind = [dict(other.options) for other in blocks if other and other.name == block.name]
        varied = [(key, value) for key, value in block.options if any(other[key] != value for other in same_kind)]
        return ", ".join([BLOCKS[block.name].title, *(f"{key} {in_words(value)}" for key, value in varied)])

    return [cell(block) if block else NOTHING for block in blocks]
