"""Which column of a list of classes holds the names, and which hold their ids."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ctpt.checks import spelling
from ctpt.delimited import Record
from ctpt.errors import InputError
from ctpt.names.ids import id_key, is_id, number

# Headers as `spelling` gives them, best first.
_NAME_HEADERS = (
    *("displayname", "name", "names", "classname", "classnames", "labelname", "labelnames"),
    *("categoryname", "label", "labels", "class", "classes", "category", "categories"),
    "description",
)
_ID_HEADERS = (
    *("id", "classid", "labelid", "categoryid", "classindex", "index", "idx", "key", "code"),
    *("folder", "wnid", "synset"),
)


class Entry(NamedTuple):
    where: str
    ids: list[str]
    name: str


def is_header(cells: Sequence[str]) -> bool:
    """Whether `cells` are the usual titles of columns: all of them, or at least two."""
    words = [spelling(cell) for cell in cells if cell]
    known = sum(word in _NAME_HEADERS + _ID_HEADERS for word in words)
    return known >= 2 or known == len(words) == 1


def check_not_only_ids(title: str, cells: list[str], source: str) -> None:
    """Numbers may be the names of classes, but not under a header that calls them ids."""
    if spelling(title) in _ID_HEADERS and all(number(cell) is not None for cell in cells):
        raise InputError(f"{source} has ids, but no names. Write each class's name after its id.")


def with_id_header(pairs: list[Record], source: str) -> list[Record]:
    """`pairs` under a header. The id is first, unless only the second cells are numbers."""
    first, second = (_mostly_ids([pair.cells[side] for pair in pairs]) for side in (0, 1))
    is_reversed = second and not first and all(number(pair.cells[1]) is not None for pair in pairs)
    return [Record(source, ["name", "id"] if is_reversed else ["id", "name"]), *pairs]


def entries(records: list[Record], source: str, codes: Collection[str]) -> list[Entry]:
    """The ids and the name of each record. `codes` are known to be ids."""
    if all(len(record.cells) == 1 for record in records):
        return [Entry(where, [], name) for where, (name,) in records]
    header, rows = _split_header(records)
    width = len(header or rows[0].cells)
    if wide := [row for row in rows if len(row.cells) > width]:
        raise InputError(f"{wide[0].where} has too many cells. Quote a name that holds a comma.")
    columns = {place: [row.cell(place) for row in rows] for place in range(width)}
    columns = {place: cells for place, cells in columns.items() if any(cells)}
    titles = {place: spelling(header[place]) if header else "" for place in columns}
    name = _name_column(columns, titles, codes, source)
    check_not_only_ids(titles[name], columns[name], source)
    ids = _id_columns({p: cells for p, cells in columns.items() if p != name}, titles, codes)
    for place in ids:
        _check_ids(rows, place)
    return [Entry(row.where, [row.cell(place) for place in ids], row.cell(name)) for row in rows]


def _split_header(records: list[Record]) -> tuple[list[str], list[Record]]:
    """The header's cells, if there is one, and the rows below it. Titles above it are dropped."""
    for place, (_, cells) in enumerate(records[:10]):
        if len(cells) > 1 and is_header(cells) and not any(map(is_id, cells)):
            return cells, records[place + 1 :]
    first, rest = records[0].cells, records[1:]
    ids_follow = all(any(map(is_id, row.cells)) for row in rest) and len(first) > 1 and all(first)
    is_titled = not any(map(is_id, first)) and (ids_follow or any(is_header([x]) for x in first))
    is_pandas_header = first == ["", "0"]
    return (first, rest) if is_titled or is_pandas_header else ([], records)


def _name_column(
    columns: dict[int, list[str]], titles: dict[int, str], codes: Collection[str], source: str
) -> int:
    if not columns:
        raise InputError(f"{source} has a header, but no class names below it.")
    places = [place for place in columns if titles[place] not in _ID_HEADERS] or list(columns)
    words = [place for place in places if not _mostly_ids(columns[place])] or places[-1:]
    words = [place for place in words if not _holds(columns[place], codes)] or words
    if len(words) == 1:
        return words[0]
    if named := [place for place in words if titles[place] in _NAME_HEADERS]:
        return min(named, key=lambda place: _NAME_HEADERS.index(titles[place]))
    raise InputError(
        f"{source} has several columns of text, such as {columns[words[0]][0]!r} and "
        f"{columns[words[1]][0]!r}. Keep one, or add a header that calls the right one `name`."
    )


def _id_columns(
    columns: dict[int, list[str]], titles: dict[int, str], codes: Collection[str]
) -> list[int]:
    """At most one of them holds numbers, since `1` must not be the id of two classes."""
    ids = [place for place in columns if titles[place] in _ID_HEADERS]
    ids.sort(key=lambda place: _ID_HEADERS.index(titles[place]))
    for place, cells in columns.items():
        may_be_ids = place == 0 or titles[place] in ("", *_NAME_HEADERS)  # not a column of counts
        if place not in ids and (_holds(cells, codes) or (may_be_ids and _mostly_ids(cells))):
            ids.append(place)
    numeric = [place for place in ids if number(columns[place][0]) is not None]
    return numeric[:1] + [place for place in ids if place not in numeric]


def _check_ids(rows: list[Record], column: int) -> None:
    are_ids, seen = _mostly_ids([row.cell(column) for row in rows]), set()
    for row in rows:
        cell = row.cell(column)
        if not cell or (are_ids and not is_id(cell)):
            raise InputError(
                f"{row.where}: {cell!r} is not an id like the rest. Mend or delete it."
            )
        if id_key(cell) in seen:
            raise InputError(f"{row.where}: the id {cell} is given twice. Keep one entry for it.")
        seen.add(id_key(cell))


def _mostly_ids(cells: list[str]) -> bool:
    return 2 * sum(map(is_id, cells)) > len(cells)


def _holds(cells: list[str], codes: Collection[str]) -> bool:
    return bool(codes) and set(map(id_key, codes)) <= set(map(id_key, cells))
