"""Draws a network's stages and added blocks as SVG."""

from nasyolo.blocks import BLOCKS
from nasyolo.report.html.markup import Markup, tag
from nasyolo.space import Architecture
from nasyolo.space.describe import describe
from nasyolo.study import Trial

# From left to right. A site between two stages is drawn only if it holds a block.
COLUMNS = ("backbone", "neck.in", "fuse.td", "top-down", "fuse.bu", "bottom-up", "neck.out", "head")
STEP, ROW, LEFT, TOP, BOX, LINE = 114, 78, 92, 62, 98, 14


def diagram(trial: Trial) -> Markup:
    architecture = trial.architecture
    levels, notes = architecture.shape.levels, _notes(architecture)
    stages = {"backbone": levels.backbone, "top-down": levels.top_down, "bottom-up": levels.bottom_up}
    stages["head"] = levels.detecting

    def at(column: str, level: int) -> tuple[int, int]:
        return LEFT + STEP * COLUMNS.index(column), TOP + ROW * (level - levels.backbone[0])

    def wire(*points: tuple[int, int]) -> Markup:
        return tag("polyline", points=" ".join(f"{x},{y}" for x, y in points), class_="wire")

    parts = [tag("text", name, x=at(name, 0)[0], y=14, text_anchor="middle") for name in stages]
    parts += [tag("text", f"P{level}", x=4, y=at("head", level)[1] + 4) for level in levels.backbone]
    parts.append(wire(at("backbone", levels.backbone[0]), at("backbone", levels.high)))
    parts += [wire(at("backbone", level), at("head", level)) for level in levels.detecting]
    parts += [wire(at("top-down", k + 1), at("fuse.td", k), at("top-down", k)) for k in levels.top_down]
    for level in levels.bottom_up:
        parts.append(wire(at("top-down" if level - 1 == levels.low else "bottom-up", level - 1), at("fuse.bu", level)))
    boxes = dict.fromkeys((name, level) for name in stages for level in stages[name]) | notes
    parts += [_box(*at(column, level), labels or []) for (column, level), labels in boxes.items()]
    size = f"0 0 {LEFT + STEP * len(COLUMNS) - STEP // 2} {TOP + ROW * len(levels.backbone) - ROW // 2}"
    caption = tag("figcaption", tag("b", f"Trial {trial.number}. "), describe(architecture))
    return tag("figure", caption, tag("svg", *parts, viewBox=size, class_="diagram"))


def _box(x: int, y: int, notes: list[tuple[str, str]]) -> Markup:
    height = LINE * max(1, len(notes)) + 10
    top, tooltip = y - height / 2, "\n".join(tip for _, tip in notes)
    parts = [tag("rect", x=x - BOX / 2, y=top, width=BOX, height=height, rx=5)]
    for line, (label, _) in enumerate(notes, 1):
        parts.append(tag("text", label, x=x, y=top + 2 + LINE * line, text_anchor="middle"))
    return tag("g", *parts, class_="changed" if notes else "stage", data_tip=tooltip or None)


def _notes(architecture: Architecture) -> dict[tuple[str, int], list[tuple[str, str]]]:
    """Return the label and the tooltip of every block, by column and level."""
    blocks = [(site, BLOCKS[block.name].title, str(block)) for site, block in architecture.attention]
    notes: dict[tuple[str, int], list[tuple[str, str]]] = {}
    for site, label, words in [*((site, "RepVGG", "RepVGG") for site in architecture.repvgg), *blocks]:
        *path, last = site.split(".")
        column, level = {"td": "top-down", "bu": "bottom-up"}.get(last[:2], ".".join(path)), int(last[-1])
        if column == "neck.fuse":
            column = "fuse.td" if level == architecture.shape.levels.low else "fuse.bu"
        elif path[0] in ("head", "inside"):
            label = f"{'inside' if path[0] == 'inside' else path[1]}: {label}"
            column = column.removeprefix("inside.").partition(".")[0]
        notes.setdefault((column, level), []).append((label, f"{site}: {words}"))
    return notes
