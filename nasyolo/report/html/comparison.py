"""The page of `nasyolo compare`, with the images on which two models differ most."""

import base64
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nasyolo.data import Sample
from nasyolo.data.draw import tile_of
from nasyolo.report.comparison import class_columns, details, headline
from nasyolo.report.html.markup import Markup, tag
from nasyolo.report.html.page import facts, page, table

EXPLANATION = (
    "A mistake is a missed object or a wrong box, at IoU 0.5. "
    "Each model is drawn at its best threshold on these images."
)


class Example(NamedTuple):
    sample: Sample
    classes: Sequence[str]
    detections: Sequence[np.ndarray]  # of each model
    mistakes: Sequence[int]


def comparison_page(result: dict[str, Any], examples: Sequence[Example]) -> str:
    parts = [facts({"Result": headline(result)} | details(result)), tag("h2", "By class"), table(class_columns(result))]
    parts += tag("h2", "Where they differ most"), tag("p", EXPLANATION if examples else "On no image.")
    return page("nasyolo: two models", [*parts, *map(_figure, examples)])


def _figure(example: Example) -> Markup:
    pictures = []
    for title, rows in zip(("labels", "A", "B"), (None, *example.detections), strict=True):
        tile_of(example.sample, example.classes, title, rows).save(content := io.BytesIO(), "JPEG", quality=85)
        pictures.append(
            tag("img", src=f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}", alt=title)
        )
    caption = "{}. Mistakes: {} by A, and {} by B.".format(example.sample.image.name, *example.mistakes)
    return tag("figure", tag("figcaption", caption), tag("div", *pictures, class_="tiles"))
