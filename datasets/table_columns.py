"""What the columns of a table of images say: each row's split and its label."""

import unicodedata
from dataclasses import dataclass

from ctpt.checks import spelling
from ctpt.delimited import Record
from ctpt.errors import InputError
from ctpt.names.ids import is_id
from ctpt.names.text import check_name, examples

from .split_words import split_of

# Headers as `spelling` gives them.
LABEL_HEADERS = {
    *("label", "labels", "labelname", "labelid", "class", "classname", "classid", "category"),
    *("categoryname", "categoryid", "target", "breed", "species", "diagnosis", "dx"),
}
_FLAG_HEADERS = {  # the split that 0 means, and that 1 means
    **dict.fromkeys(["istrain", "istraining", "istrainingimg"], ("test", "train")),
    **dict.fromkeys(["isvalid", "isval"], ("train", "val")),
    "istest": ("train", "test"),
}
_OTHER_HEADERS = {
    *("id", "index", "width", "height", "note", "notes", "comment", "comments", "remarks"),
    *("unlabeled", "unlabelled"),  # Roboflow's column for the images that are in no class
}
_BITS = {"": 0, "0": 0, "0.0": 0, "false": 0, "1": 1, "1.0": 1, "true": 1}


@dataclass(frozen=True)
class Column:
    title: str  # empty in a table without a header
    cells: list[str]

    @property
    def word(self) -> str:
        return spelling(self.title)

    def bits(self) -> list[int] | None:
        bits = [_BITS[cell.lower()] for cell in self.cells if cell.lower() in _BITS]
        return bits if len(bits) == len(self.cells) and any(self.cells) else None

    def is_text(self) -> bool:
        return not all(is_id(cell) for cell in self.cells if cell)

    def has_ids_of(self, other: Column) -> bool:
        """Whether this column holds ids, one for each name in `other`."""
        if self.is_text() or not other.is_text():
            return False
        pairs = set(zip(self.cells, other.cells, strict=True))
        return len(pairs) == len(set(self.cells)) == len(set(other.cells))


def is_split_column(column: Column) -> bool:
    values = set(column.cells) - {""}
    if not values or column.word in LABEL_HEADERS:
        return False
    if column.word in _FLAG_HEADERS:
        return column.bits() is not None
    if column.word in ("set", "subset", "usage"):  # These headers have other uses too.
        return any(map(split_of, values))
    return column.word in ("split", "partition") or all(map(split_of, values))


def read_splits(column: Column, rows: list[Record]) -> list[str]:
    if column.word in _FLAG_HEADERS:
        return [_FLAG_HEADERS[column.word][bit] for bit in column.bits() or []]
    splits = {cell: split for cell in set(column.cells) if (split := split_of(cell))}
    for row, cell in zip(rows, column.cells, strict=True):
        if cell not in splits:
            raise InputError(f"{row.where}: {cell!r} is not a split. Write train, val or test.")
    return [splits[cell] for cell in column.cells]


def read_labels(
    columns: list[Column], rows: list[Record], source: object
) -> tuple[list[str], set[str]]:
    """Each row's label, and all labels. `columns` are those without the images and the split."""
    columns = [column for column in columns if column.word not in _OTHER_HEADERS]
    known = [column for column in columns if column.word in LABEL_HEADERS]
    one_hot = [column for column in columns if column.title and column.bits() is not None]
    if not known and len(one_hot) > 1:
        return _one_hot_labels(one_hot, rows), {column.title for column in one_hot}
    labels = _checked(_label_column(known or columns, source).cells, rows)
    return labels, set(labels)


def _label_column(columns: list[Column], source: object) -> Column:
    """Names win over their ids, as in a table that has both `label` and `label_name`."""
    filled = [column for column in columns if any(column.cells)] or columns
    titled = [column for column in filled if column.title] or filled
    best = [column for column in titled if not any(map(column.has_ids_of, titled))]
    best = [column for column in best if column.word == "label"] or best
    if not best:
        raise InputError(f"{source} has no labels. Add a `label` column, or use `ctpt predict`.")
    if len(best) > 1:
        titles = examples([column.title or column.cells[0] for column in best])
        raise InputError(f"{source}: which of {titles} is the class? Call that column `label`.")
    return best[0]


def _checked(cells: list[str], rows: list[Record]) -> list[str]:
    """The cells, with one spelling for an accent that macOS and Windows store differently."""
    labels: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for row, cell in zip(rows, cells, strict=True):
        if cell not in labels:
            check_name("" if cell == "None" else cell, row.where)  # Python writes a gap as None.
            labels[cell] = spellings.setdefault(unicodedata.normalize("NFC", cell), cell)
    return [labels[cell] for cell in cells]


def _one_hot_labels(columns: list[Column], rows: list[Record]) -> list[str]:
    labels = []
    for place, row in enumerate(rows):
        marked = [column.title for column in columns if _BITS[column.cells[place].lower()]]
        if len(marked) != 1:
            found = examples(marked) or "no class"
            raise InputError(f"{row.where} marks {found}. Mark exactly one, or delete the row.")
        labels += marked
    return labels
