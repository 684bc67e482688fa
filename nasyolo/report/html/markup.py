"""Builds HTML, and escapes every string that was not built here."""

from html import escape


class Markup(str):
    """HTML that is already escaped."""


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """Return an element. In attribute names, `data_tip` becomes `data-tip` and `class_` becomes `class`."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(f"{value:.6g}" if isinstance(value, float) else str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    inner = "".join(child if isinstance(child, Markup) else escape(str(child)) for child in children)
    return Markup(f"<{name}{pairs}>" + ("" if name in ("meta", "link", "img") else f"{inner}</{name}>"))
