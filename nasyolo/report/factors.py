"""What varies among an ablation's rows, as one column for each factor."""

from collections.abc import Sequence
from dataclasses import asdict

from nasyolo.blocks import BLOCKS
from nasyolo.families.shape import FACTORS
from nasyolo.space.block import Block, in_words
from nasyolo.space.sites import sites_at
from nasyolo.space.words import sites_in_words
from nasyolo.study.rows import Row

ABSENT = "-"


def factor_columns(rows: Sequence[Row]) -> dict[str, list[str]]:
    """Titles and cells. What a row's variant name already tells gets no column of its own."""
    architectures, names = [row.architecture for row in rows], [row.variant or "" for row in rows]
    columns = {
        "model": [each.model for each in architectures],
        "px": [str(each.imgsz) for each in architectures],
        "levels": [str(each.shape.levels) for each in architectures],
        **{factor: [in_words(getattr(each.shape, factor)) for each in architectures] for factor in FACTORS},
    }
    levels = [each.shape.levels for each in architectures]
    attention = {
        site: _blocks([dict(each.attention).get(site) for each in architectures])
        for site in sites_at("attention", levels)
    }
    repvgg = {
        site: ["yes" if site in each.repvgg else ABSENT for each in architectures]
        for site in sites_at("repvgg", levels)
    }
    columns |= _merged(attention, "attention")
    columns |= {f"RepVGG {sites}".strip(): cells for sites, cells in _merged(repvgg, "").items()}
    if len({each.start for each in architectures if each.has_blocks}) > 1:
        columns["start"] = [each.start if each.has_blocks else ABSENT for each in architectures]
    recipes = [asdict(each.recipe) for each in architectures]
    columns |= {key: ["auto" if own[key] is None else in_words(own[key]) for own in recipes] for key in recipes[0]}
    untold = {
        title: cells for title, cells in columns.items() if len(set(zip(names, cells, strict=True))) > len(set(names))
    }
    return {"variant": names} | untold if any(names) else untold


def _blocks(blocks: list[Block | None]) -> list[str]:
    """With only the options that tell the column's blocks of one kind apart."""

    def cell(block: Block) -> str:
        kin = [dict(other.options) for other in blocks if other and other.name == block.name]
        telling = [f"{key} {in_words(value)}" for key, value in block.options if any(o[key] != value for o in kin)]
        return ", ".join([BLOCKS[block.name].title, *telling])

    return [cell(block) if block else ABSENT for block in blocks]


def _merged(by_site: dict[str, list[str]], anywhere: str) -> dict[str, list[str]]:
    """Sites that vary in step share a column."""
    together: dict[tuple[str, ...], list[str]] = {}
    for site, cells in by_site.items():
        if len(set(cells)) > 1:
            together.setdefault(tuple(cells), []).append(site)

    return {sites_in_words(sites, by_site) or anywhere: list(cells) for cells, sites in together.items()}
