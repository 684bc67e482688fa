"""The frame and the common parts of an HTML page that works offline."""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files

from nasyolo.report.columns import Column, sort_value, text_rows
from nasyolo.report.html.markup import Markup, tag


def page(title: str, parts: Iterable[Markup]) -> str:
    style, script = (Markup(files().joinpath(name).read_text("utf-8")) for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("link", rel="icon", href="data:,"),
        tag("title", title),
        tag("style", style),
    )
    body = tag("body", tag("h1", title), *parts, tag("div", id="tip", role="tooltip"), tag("script", script))
    # ASCII is safe whatever encoding the shell uses to redirect it.
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}".encode("ascii", "xmlcharrefreplace").decode()


def facts(lines: Mapping[str, str]) -> Markup:
    return tag("dl", *(Markup(tag("dt", label) + tag("dd", text)) for label, text in lines.items()))


def table(columns: Sequence[Column]) -> Markup:
    styles = ["number" if column.numeric else None for column in columns]
    titles, *rows = (zip(cells, styles, strict=True) for cells in text_rows(columns))
    head = tag("tr", *(tag("th", tag("button", name), class_=style) for name, style in titles))
    body = (
        tag("tr", *(tag("td", cell, class_=style, data_value=sort_value(cell)) for cell, style in row)) for row in rows
    )
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body)), class_="scroll")
