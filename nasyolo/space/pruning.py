"""Reads the `prune` and `channels` keys."""

from collections.abc import Sequence
from contextlib import suppress

from nasyolo.families.channels import misfit, prunable
from nasyolo.families.layout import Layout
from nasyolo.space.architecture import FIT, Prune
from nasyolo.utils.options import Whole
from nasyolo.utils.yaml_nodes import YamlNode

MIN_SHARE = 0.05
WIDTH = Whole(0, 0, 8192)


def read_prune(place: YamlNode) -> Prune | None:
    if (word := place.text.lower()) in ("none", "null", "~", "false", "no", "off", FIT):
        return FIT if word == FIT else None
    with suppress(ValueError):
        if MIN_SHARE <= (share := float(word[:-1]) / 100 if word.endswith("%") else float(word)) <= 1:
            return share if share < 1 else None
    place.fail(f"expected none, fit, or the share of the latency to keep, from {MIN_SHARE} to 1, found '{place.text}'.")


def read_table(place: YamlNode, layouts: Sequence[Layout]) -> tuple[tuple[str, int], ...]:
    """Return the table in the order of the groups. It must fit each of these unpruned layouts."""
    if not place.is_mapping and place.text.lower() == "none":
        return ()
    for layout in layouts:
        entries = place.entries(prunable(layout.groups), f"channel group of {layout.name}")
        table = {name: WIDTH.read(entries[name]) for name in layout.groups if name in entries}
        for name in table:
            if problem := misfit(layout.groups, table, name):
                entries[name].fail(f"in {layout.name}, {problem}")
    return tuple(table.items())
