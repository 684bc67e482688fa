"""HTML in which text stays text: all that is not itself built here is escaped."""

from html import escape


class Markup(str):
    __slots__ = ()


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """An attribute's underscores become hyphens, and a last one is dropped."""
    own = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(f"{value:.6g}" if isinstance(value, float) else str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    inner = "".join(child if isinstance(child, Markup) else escape(str(child)) for child in children if child != "")
    return Markup(f"<{name}{own}>" + ("" if name in ("meta", "link") else f"{inner}</{name}>"))
