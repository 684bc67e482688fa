"""The report as LaTeX tables, for the booktabs package."""

from rich.console import Console

from nasyolo.report.columns import Column, text_rows
from nasyolo.report.findings import findings
from nasyolo.report.sheet import heading, sheet
from nasyolo.study import Study

LONGEST_LINE = 40
ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"}
)


def render(study: Study, console: Console) -> None:
    content = sheet(study)
    caption = [f"{label}: {value}" for label, value in findings(study).items()]
    caption += [f"{label}: {value}." for label, value in heading(study).items() if label != "Study"] + content.notes
    lines = [r"% Needs \usepackage{booktabs}", r"\begin{table*}", r"\centering\scriptsize"]
    lines.append(rf"\caption{{{_escape(' '.join(caption))}}}")
    for section in content.sections:
        columns = section.columns
        if section.title:
            lines.append(rf"\textbf{{{section.title}.}} {_escape(section.caption)}\par\smallskip")
        titles, *body = (" & ".join(cells) + r" \\" for cells in text_rows(columns, _escape))
        alignment = "".join(map(_alignment, columns))
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", titles, r"\midrule", *body, r"\bottomrule"]
        lines.append(r"\end{tabular}\par\medskip")
    print("\n".join([*lines, r"\end{table*}"]), file=console.file)


def _alignment(column: Column) -> str:
    if any(len(cell) > LONGEST_LINE for cell in column.cells):
        return r"p{0.45\linewidth}"
    return "r" if column.numeric else "l"


def _escape(text: str) -> str:
    return " ".join(text.split()).translate(ESCAPES)
