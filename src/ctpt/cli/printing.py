"""`ctpt predict`'s answers on standard output, each as soon as it is ready."""

import json
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from tqdm import tqdm

from ctpt.tables import printable

_HEADERS = ("image", "label", "confidence")
_ABSTAINED = "(abstained)"


def print_json(rows: Iterable[dict[str, Any]]) -> None:
    """One array, which is closed after an interruption too."""
    opening = "["
    try:
        for row in rows:
            _write(f"{opening}\n{textwrap.indent(json.dumps(row, indent=2), '  ')}", end="")
            opening = ","
    finally:
        _write("[]" if opening == "[" else "\n]")


def print_table(rows: Iterable[dict[str, Any]], paths: Sequence[str], names: Sequence[str]) -> None:
    """The columns are as wide as their longest possible cell."""
    columns = ([*paths, _HEADERS[0]], [*names, _ABSTAINED], [_HEADERS[2]])
    widths = [max(len(printable(cell)) for cell in column) for column in columns]
    heading = [_HEADERS, ["-" * width for width in widths]]
    for row in rows:
        for path, label, confidence in [*heading, *_lines(row)]:
            _write(f"{path:<{widths[0]}}  {label:<{widths[1]}}  {confidence:>{widths[2]}}")
        heading = []


def _lines(row: dict[str, Any]) -> list[list[str]]:
    cells = [[printable(entry["label"]), f"{entry['confidence']:.1%}"] for entry in row["top"]]
    if row["abstained"]:  # with --top-k, the candidates still follow
        cells = [[_ABSTAINED, cells[0][1]], *(cells if len(cells) > 1 else [])]
    return [[printable(row["path"]), *cells[0]], *(["", *more] for more in cells[1:])]


def _write(text: str, end: str = "\n") -> None:
    tqdm.write(text, sys.stdout, end)
    sys.stdout.flush()
