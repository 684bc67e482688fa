"""The report as LaTeX tables, for the booktabs package."""

from rich.console import Console

from nasyolo.report.columns import Column, text_rows
from nasyolo.report.findings import overview, warnings
from nasyolo.report.sections import sections
from nasyolo.study import Study

MAX_CELL_LENGTH = 40
ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"}
)


def render(study: Study, console: Console) -> None:
    caption = [f"{label}: {text.removesuffix('.')}." for label, text in overview(study).items() if label != "Study"]
    lines = [r"% Needs \usepackage{booktabs}", r"\begin{table*}", r"\centering\scriptsize"]
    lines.append(rf"\caption{{{_escape(' '.join(caption + warnings(study)))}}}")
    for section in sections(study):
        heading = section.title and rf"\textbf{{{section.title}.}} "
        lines.append(rf"{heading}{_escape(section.text)}\par\smallskip")
        titles, *body = (" & ".join(map(_escape, cells)) + r" \\" for cells in text_rows(section.columns))
        alignment = "".join(map(_alignment, section.columns))
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", titles, r"\midrule", *body, r"\bottomrule"]
        lines.append(r"\end{tabular}\par\medskip")
    print("\n".join([*lines, r"\end{table*}"]), file=console.file)


def _alignment(column: Column) -> str:
    if any(len(cell) > MAX_CELL_LENGTH for cell in column.cells):
        return r"p{0.45\linewidth}"
    return "r" if column.numeric else "l"


def _escape(text: str) -> str:
    return " ".join(text.split()).translate(ESCAPES)
