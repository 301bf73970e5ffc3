"""A table as Markdown and as LaTeX, with the special characters in its labels escaped."""

import html
import re

from illposed.lab.reports.sections import Bold, Section

LINE_CHARACTERS = 65  # a table with more characters across gets a smaller font
LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
}
LATEX_ESCAPES |= {character: f"\\{character}" for character in "&%$#_{}"}
# pdfLaTeX reads accented Latin letters as they are, but stops at Greek ones and at these signs.
GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi"
GREEK += " omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
LATEX_ESCAPES |= {html.unescape(f"&{name};"): f"$\\{name}$" for name in GREEK.split()}
LATEX_ESCAPES |= {
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≈": r"$\approx$",
    "∞": r"$\infty$",
    "\N{MINUS SIGN}": "$-$",
    "⁻": "$^-$",
}


def markdown(table: Section) -> str:
    def text(cell: str) -> str:
        plain = re.sub(r"([\\`*_\[\]|~$])", r"\\\1", html.escape(cell, quote=False)).replace("\n", " ")
        return f"**{plain}**" if isinstance(cell, Bold) else plain

    header, *rows = (f"| {' | '.join(map(text, row))} |" for row in (table.header, *table.rows))
    notes = (f"- {text(note)}" for note in table.notes)
    return "\n".join(
        [f"**{text(table.heading)}**", "", header, "|---" * len(table.header) + "|", *rows, "", *notes, ""]
    )


def latex(table: Section) -> str:
    def text(cell: str) -> str:
        plain = cell.translate(str.maketrans(LATEX_ESCAPES))
        return rf"\textbf{{{plain}}}" if isinstance(cell, Bold) else plain

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in (table.header, *table.rows))
    width = sum(max(map(len, column)) for column in zip(table.header, *table.rows, strict=True))
    size = r"\small" if width < LINE_CHARACTERS else r"\scriptsize\setlength{\tabcolsep}{3pt}"
    opening = [
        r"% Needs \usepackage{booktabs}. With graphicx, it shrinks to fit the line.",
        r"\begin{table}",
        rf"\centering{size}",
        rf"\caption{{{text(table.heading)}}}",
    ]
    body = [
        rf"\sbox0{{\begin{{tabular}}{{{'l' * len(table.header)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0",
    ]
    notes = [r"\par\smallskip\raggedright\footnotesize", *(rf"{text(note)}\par" for note in table.notes)]
    return "\n".join([*opening, *body, *notes, r"\end{table}", ""])
