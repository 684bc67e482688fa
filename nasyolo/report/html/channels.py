"""Draws what pruning left of each channel group, as SVG."""

from nasyolo.families.channels import prunable
from nasyolo.report.html.markup import Markup, tag
from nasyolo.space import Architecture
from nasyolo.utils.grouping import grouped

WIDTH, HEIGHT, TOP, BOTTOM = 960, 110, 8, 24


def channel_bars(architecture: Architecture) -> Markup:
    """Draw a bar for each group. Its grey part was removed."""
    kept, unpruned = prunable(architecture.layout.groups), architecture.unpruned().layout.groups
    whole = {name: max(width, unpruned[name]) for name, width in kept.items()}
    by_part, parts, x = grouped((_part(name), name) for name in kept), [], 0.0
    step, scale = WIDTH / (len(kept) + len(by_part)), HEIGHT / max(whole.values())
    for part, names in by_part.items():
        parts.append(tag("text", part, x=x + step * len(names) / 2, y=TOP + HEIGHT + 16, text_anchor="middle"))
        for name in names:
            bars = (
                tag("rect", x=x, y=TOP + HEIGHT - scale * width, width=0.8 * step, height=scale * width, class_=style)
                for width, style in ((whole[name], "removed"), (kept[name], "kept"))
            )
            parts.append(tag("g", *bars, data_tip=f"{name}: {kept[name]} of {whole[name]} channels"))
            x += step
        x += step
    caption = f"Pruning kept {sum(kept.values()):,} of {sum(whole.values()):,} channels. Point at a bar for its group."
    picture = tag("svg", *parts, viewBox=f"0 0 {WIDTH} {TOP + HEIGHT + BOTTOM}", class_="channels")
    return tag("figure", picture, tag("figcaption", caption))


def _part(group: str) -> str:
    match group.split("."):
        case "backbone", "stem":
            return "P2"
        case "backbone", level, *_:
            return level.upper()
        case "neck", _, stage, *_:
            return stage
    return "head"
