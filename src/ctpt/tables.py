"""Rows of cells as text, Markdown, LaTeX or CSV. Whatever a name holds, it stays text."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from ctpt import latex
from ctpt.files import write_bytes

_TABULATE = {"text": "simple", "markdown": "pipe"}


class Bold(str):
    """A cell that stands out, in the styles that have bold type."""


def render(
    headers: Sequence[str],
    rows: Sequence[Sequence[str]],
    style: str,
    left: Sequence[int] = (0,),
    notes: Sequence[str] = (),
    above: Sequence[Sequence[str]] = (),
    rules: Sequence[int] = (),
) -> str:
    """A `text`, `markdown` or `latex` table with `notes` under it. Columns `left` align left.

    Each line of `above` has a heading for every column, and equal neighbours share one. LaTeX gets
    a rule before each row whose place is in `rules`.
    """
    head, *body = ([_styled(cell, style) for cell in row] for row in (headers, *rows))
    over = [[_styled(cell, style) for cell in row] for row in above]
    align = ["left" if column in left else "right" for column in range(len(head))]
    if style == "latex":
        table = latex.tabular(head, body, "".join(side[0] for side in align), over, rules)
    else:
        joint = "\n" if style == "text" else " "
        head = [joint.join(parts).strip(" ") for parts in zip(*over, head, strict=True)]
        table = tabulate(body, head, _TABULATE[style], disable_numparse=True, colalign=align)
    prefix = {"text": "", "markdown": "- ", "latex": "% "}[style]
    escape = _markdown if style == "markdown" else printable
    below = ["", *(prefix + escape(note) for note in notes)] if notes else []
    return "\n".join([table, *below]) + "\n"


def _styled(cell: str, style: str) -> str:
    if style == "latex":
        text = latex.escape(printable(cell))
        return rf"\textbf{{{text}}}" if isinstance(cell, Bold) else text
    if style == "markdown":
        return f"**{_markdown(cell)}**" if isinstance(cell, Bold) else _markdown(cell)
    return printable(cell)


def render_records(records: Sequence[dict[str, Any]], style: str) -> str:
    """Records with the same keys, as a table in any style or as `csv`."""
    if style == "csv":
        return as_csv(records)
    rows = [[_cell(name, value) for name, value in record.items()] for record in records]
    left = [i for i, value in enumerate(records[0].values()) if isinstance(value, str)]
    return render(list(records[0]), rows, style, left)


def _cell(name: str, value: Any) -> str:
    if isinstance(value, float):
        return format(value, {"atfd": ".4f", "lambda": "g"}.get(name, ".2f"))
    return "-" if value is None else str(value)


def as_csv(records: Sequence[dict[str, Any]]) -> str:
    """Numbers stay numbers, and text that a spreadsheet would run gets a leading apostrophe."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    for row in (list(records[0]), *(list(record.values()) for record in records)):
        writer.writerow(_inert(cell) if isinstance(cell, str) else cell for cell in row)
    return out.getvalue()


def write_table(path: Path, table: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, table.encode())


def printable(text: str) -> str:
    """`text` with control characters escaped, so that it cannot break a table or a terminal."""
    return re.sub(r"[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", lambda c: ascii(c[0])[1:-1], text)


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", printable(text))


def _inert(text: str) -> str:
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
