"""The rows of a CSV or TSV file, as people and spreadsheets save it."""

import csv
import re
from typing import NamedTuple

from ctpt.errors import InputError

_NO_CONTENT = re.compile(r"\s*(```\w*|sep=.)?\s*")  # a code fence, or Excel's hint of the separator


class Record(NamedTuple):
    """A line of a file, or an item of a list."""

    where: str  # such as `labels.csv, line 3`, to start a message with
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def width(self) -> int:
        """How many cells there are, up to the last one that has a value."""
        return max((place for place, cell in enumerate(self.cells, start=1) if cell), default=0)


def content_lines(text: str, source: object) -> list[tuple[str, str]]:
    """Each line that holds something, after the place where it is."""
    lines = enumerate(text.split("\n"), start=1)
    return [(f"{source}, line {n}", line) for n, line in lines if not _NO_CONTENT.fullmatch(line)]


def split_lines(lines: list[tuple[str, str]]) -> list[Record]:
    """The rows that have a value. The separator is the one that splits the most lines."""
    separator = max(
        "\t;,", key=lambda mark: sum(len(split_line(*line, mark)) > 1 for line in lines[:100])
    )
    records = []
    for where, line in lines:
        if line.count('"') % 2:  # Read on, and the open cell would swallow the lines below.
            raise InputError(f"{where}: a quotation mark is not closed. Keep each row on one line.")
        if any(cells := split_line(where, line, separator)):
            records.append(Record(where, cells))
    return records


def split_line(where: str, line: str, separator: str) -> list[str]:
    try:
        (row,) = csv.reader([line], delimiter=separator, skipinitialspace=True)
    except csv.Error:
        raise InputError(f"{where} is not a row of a table. Save the file as CSV.") from None
    return [cell.strip() for cell in row]
