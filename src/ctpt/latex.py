"""Tables in LaTeX, which need the package booktabs and no other."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import groupby

_SIGNS = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\^{}",
    "~": r"\textasciitilde{}",
    # LaTeX's default fonts would misprint or lack these.
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "§": r"$^\S$",
}
for _letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ":
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    _SIGNS[_letter] = f"$\\{_name.lower() if _letter.islower() else _name.title()}$"


def escape(text: str) -> str:
    return text.translate(str.maketrans(_SIGNS))


def tabular(
    headers: Sequence[str],
    rows: Sequence[Sequence[str]],
    align: str,
    above: Sequence[Sequence[str]],
    rules: Collection[int],
) -> str:
    """From cells that are LaTeX already. A rule goes before each row whose place is in `rules`."""
    widths = [max(map(len, column)) for column in zip(headers, *rows, strict=True)]
    lines = [rf"\begin{{tabular}}{{{align}}}", r"\toprule"]
    for depth in range(len(above)):
        lines += _spanning(list(zip(*above[: depth + 1], strict=True)))
    for place, row in enumerate([headers, *rows], -1):
        padded = " & ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        lines += [r"\midrule"] if place == 0 or place in rules else []
        # Without the braces, the `\\` before would take these signs as its own.
        lines.append(re.sub(r"^(?=\s*[\[*])", "{}", padded) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _spanning(headings: list[tuple[str, ...]]) -> list[str]:
    """One line of headings and its rules. Each column has its headings from the top down."""
    cells, rules, start = [], [], 1
    for (*_, title), alike in groupby(headings):
        count = len(list(alike))
        cells.append(rf"\multicolumn{{{count}}}{{c}}{{{title}}}")
        rules += [rf"\cmidrule(lr){{{start}-{start + count - 1}}}"] if title else []
        start += count
    return [" & ".join(cells) + r" \\", " ".join(rules)]
