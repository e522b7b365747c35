"""Users' own data: a CSV file of images and their labels."""

import re
from pathlib import Path

from ctpt.checks import spelling
from ctpt.delimited import Record, content_lines, split_lines
from ctpt.errors import InputError, MissingError
from ctpt.files import read_text
from ctpt.images.listing import has_image_extension, once_each
from ctpt.names.labels import name_labels
from ctpt.notes import note
from ctpt.split import Sample, Split

from .split_words import serving
from .table_columns import LABEL_HEADERS, Column, is_split_column, read_labels, read_splits
from .table_images import SAMPLED_ROWS, ImageFinder

_AFTER_EXTENSION = re.compile(r"(?<=\.\w{3})\s+|(?<=\.\w{4})\s+")
_IMAGE_HEADER = re.compile(r"(image|img|photo)?(file)?(path|name|id)?s?")


def read_table(path: Path, which: str, names: str = "") -> Split:
    """The rows of the split `which`, or all rows if no column gives splits."""
    finder = ImageFinder(path)
    header, rows = _split_header(_read_records(path), finder, path)
    columns = _columns(header, rows)
    image = _image_column(columns, rows, finder)
    others = columns[:image] + columns[image + 1 :]
    splits = next(filter(is_split_column, others), None)
    labels, all_labels = read_labels([c for c in others if c is not splits], rows, path)
    split, kept = _rows_of(which, splits, rows, path)
    classes = name_labels(all_labels, names, path)
    rows, indices = (
        [rows[place] for place in kept],
        [classes.places[labels[place]] for place in kept],
    )
    return Split(classes.names, _samples(rows, finder.paths(rows, image, split), indices))


def _read_records(path: Path) -> list[Record]:
    records = split_lines(content_lines(read_text(path), path))
    if any(record.width > 1 for record in records):
        return records
    # Caffe's lists have a space between the path and the label.
    return [Record(at, _AFTER_EXTENSION.split(cells[0], maxsplit=1)) for at, cells in records]


def _split_header(
    records: list[Record], finder: ImageFinder, path: Path
) -> tuple[list[str], list[Record]]:
    """The header's cells, if there is one, and the rows below it. Titles above it are dropped."""
    top = records[:SAMPLED_ROWS]
    first = next((n for n, row in enumerate(top) if _names_an_image(row, finder)), len(top))
    above = [place for place in range(first) if _header_words(top[place])]
    if above:
        start = 1 + max(above, key=lambda place: (_header_words(top[place]), place))
    elif first == len(top):
        raise InputError(f"{path} names no image that exists. Give paths from the file's folder.")
    else:
        start = _after_unknown_header(records, first)
    if start == len(records):
        raise InputError(f"{path} has a header, but no rows. Add one for each image.")
    return records[start - 1].cells if start else [], records[start:]


def _names_an_image(row: Record, finder: ImageFinder) -> bool:
    """A one-hot header may have a class `cat`, beside a file `cat.jpg`."""
    if any(map(has_image_extension, row.cells)):
        return True
    return not _header_words(row) and any(map(finder.is_image, row.cells))


def _header_words(row: Record) -> int:
    """How many cells are usual titles of columns."""
    words = filter(None, map(spelling, row.cells))
    return sum(word in LABEL_HEADERS or bool(_IMAGE_HEADER.fullmatch(word)) for word in words)


def _after_unknown_header(records: list[Record], first: int) -> int:
    """Where the rows start. One that shares a label with those below is a missing image's."""
    below = {cell for row in records[first:] for cell in row.cells if cell}
    start = next((n for n in range(first) if below.intersection(records[n].cells)), first)
    for where, cells in records[:start]:
        note(f"{where} names no image, so it is taken as a header: {', '.join(cells)}")
    return start


def _columns(header: list[str], rows: list[Record]) -> list[Column]:
    """A lone title is no header. A row with more cells than the first has a comma out of place."""
    titles = header if any(header[1:]) else []
    width = len(titles) or max(2, rows[0].width)
    for row in rows:
        if row.width > width:
            raise InputError(
                f"{row.where}: expected {width} cells, got {row.cells}. Quote a name with a comma."
            )
    titled = enumerate(titles or [""] * width)
    return [Column(title, [row.cell(place) for row in rows]) for place, title in titled]


def _image_column(columns: list[Column], rows: list[Record], finder: ImageFinder) -> int:
    """The column called `path`, else the one with extensions, else one whose cells name files."""

    def evidence(place: int) -> tuple[bool, int, bool, bool, int]:
        word, cells = columns[place].word, set(columns[place].cells[:SAMPLED_ROWS])
        found = sum(map(finder.is_image, cells)) if word not in LABEL_HEADERS else 0
        is_titled = bool(word and _IMAGE_HEADER.fullmatch(word))
        return word == "path", sum(map(has_image_extension, cells)), found > 0, is_titled, found

    best = max(range(len(columns)), key=evidence)
    if empty := [row for row in rows if not row.cell(best)]:
        raise InputError(f"{empty[0].where}: the image is missing. Write it, or delete the row.")
    return best


def _rows_of(
    which: str, column: Column | None, rows: list[Record], path: Path
) -> tuple[str | None, list[int]]:
    """The split that serves as `which`, and the places of its rows."""
    if column is None:
        return None, list(range(len(rows)))
    splits = read_splits(column, rows)
    if (split := serving(which, set(splits))) is None:
        raise MissingError(
            f"{path} has no rows of the {which} split. Mark some, or delete the column of splits."
        )
    return split, [place for place, value in enumerate(splits) if value == split]


def _samples(rows: list[Record], paths: list[str], labels: list[int]) -> list[Sample]:
    """Each image once. Two labels for one image cannot both be scored."""
    by_path: dict[str, int] = {}
    for row, path, label in zip(rows, paths, labels, strict=True):
        if by_path.setdefault(path, label) != label:
            raise InputError(f"{row.where} gives {path} a second label. Keep one row for it.")
    return [Sample(path, by_path[path]) for path in once_each(paths)]
