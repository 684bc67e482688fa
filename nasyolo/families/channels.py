"""The rules of a `channels` table, which says what pruning left of each channel group. It imports no torch."""

import re
from collections.abc import Mapping

type Widths = Mapping[str, int]
# A repeated unit, or the group inside it that its branch cannot do without.
UNIT = re.compile(r"(?P<part>.*)\.(?P<index>\d+)(?P<inner>\.middle|\.value)?")


def prunable(groups: Widths) -> dict[str, int]:
    """Return the groups that a table may name. Self-attention keeps its heads and keys, as they set its scale."""
    return {name: width for name, width in groups.items() if not name.endswith((".heads", ".key"))}


def has_unit(groups: Widths, unit: str) -> bool:
    return any(groups.get(unit + inner) for inner in ("", ".middle", ".value"))


def heads_of(groups: Widths, name: str) -> int:
    """Return the number of attention heads that share the group equally."""
    return max(1, groups[name.removesuffix("value") + "heads"]) if name.endswith(".value") else 1


def is_removable(groups: Widths, name: str) -> bool:
    """Return whether the network still connects with this group at 0. A part loses its last unit first."""
    if not (match := UNIT.fullmatch(name)):
        return name.endswith(".skip")
    unit = f"{match['part']}.{match['index']}"
    lacks_shortcut = unit in groups and f"{unit}.middle" in groups
    return not lacks_shortcut and not has_unit(groups, f"{match['part']}.{int(match['index']) + 1}")


def with_channels(groups: Widths, table: Widths) -> dict[str, int]:
    """Apply a table. The groups inside a removed branch go with it."""
    changed = {**groups, **table}
    for name in (name for name, width in table.items() if not width):
        if name.endswith(".value"):
            changed |= {name.removesuffix("value") + other: 0 for other in ("heads", "key")}
        elif name[-1].isdigit():
            changed |= {inner: 0 for inner in groups if inner.startswith(f"{name}.")}
    return changed


def misfit(groups: Widths, table: Widths, name: str) -> str | None:
    """Return why the table's width for this group does not fit the unpruned `groups`, or None if it does."""
    width, heads, pruned = table[name], heads_of(groups, name), with_channels(groups, table)
    # The class branches are as wide as the data and the weights make them.
    if width > groups[name] and not name.startswith("head.cls."):
        return f"{name} has {groups[name]} channels, and pruning cannot make that {width}."
    if width % heads:
        return f"{name} is shared by {heads} attention heads, so it needs a multiple of {heads}."
    is_inside_removed = any(name.startswith(f"{unit}.") and not pruned[unit] for unit in table)
    if not width and not is_inside_removed and not is_removable(pruned, name):
        return f"{name} cannot be 0. Only a `skip` half, or a part's last units with shortcuts, can be removed."
    return None
