"""Names that are typed as lines, or between commas, as records of cells."""

import re
from collections.abc import Collection

from ctpt.delimited import Record, content_lines, split_line, split_lines
from ctpt.errors import InputError
from ctpt.names.columns import check_not_only_ids, is_header, with_id_header
from ctpt.names.ids import is_id, split_ids
from ctpt.names.text import unquoted
from ctpt.notes import note

_COMMENT = re.compile(r"\s*(#+|//)(\s.*)?")
_BULLET = re.compile(r"^[-*•]\s+")
# A tab, a separator beside a number or an id, or one with no space after it, as programs write.
_TABLE_ROW = re.compile(r"\t|^n?\d+\s*[,;]|[,;]\s*\d+$|[,;](?!\d{3} )\S")
_PAIR = re.compile(r"(?!\d+:\d+$)([^:=]+?)\s*[:=]\s*(.*)")  # `4:3` is a name
_WAY_OUT = 'If so, put a colon after each id. If not, list the names as ["2 euros", "5 cents"].'


def from_lines(text: str, source: str, is_table: bool, codes: Collection[str]) -> list[Record]:
    """`is_table` says that the file is a CSV or TSV file. `codes` are known to be ids."""
    lines = [line for line in content_lines(text, source) if not _COMMENT.fullmatch(line[1])]
    if len(lines) == 1:
        records = from_commas(lines[0][1], source, codes)
        return [] if is_header([cells[0] for _, cells in records[:2]]) else records
    items = [(where, _BULLET.sub("", line.strip()).rstrip(",;")) for where, line in lines]
    rows = sum(bool(_TABLE_ROW.search(re.sub(r'"[^"]*"', "_", item))) for _, item in items)
    if is_table or 2 * rows > len(lines):
        records = [Record(row.where, row.cells[: row.width]) for row in split_lines(lines)]
        if any(len(record.cells) > 1 for record in records):
            return records
        items = [(where, cells[0]) for where, cells in records]
    return _from_items(_without_header([item for item in items if item[1]]), source, codes)


def from_commas(text: str, source: str, codes: Collection[str]) -> list[Record]:
    separator = next((mark for mark in "\t,;" if mark in text.strip()), ",")
    names = filter(None, split_line(source, text, separator))
    items = [(f"{source}, name {place}", name) for place, name in enumerate(names, start=1)]
    return _from_items(items, source, codes)


def _without_header(items: list[tuple[str, str]]) -> list[tuple[str, str]]:
    if len(items) < 2:
        return items
    (where, first), rest = items[0], [item for _, item in items[1:]]
    is_pandas_header = first == "0" and not any(map(is_id, rest))
    if not (is_header([first]) or is_header(first.split()) or is_pandas_header or first[-1] == ":"):
        return items
    check_not_only_ids(first, rest, where)
    note(f"{where}: {first!r} is taken as a header. If it is a class, move it down.")
    return items[1:]


def _from_items(items: list[tuple[str, str]], source: str, codes: Collection[str]) -> list[Record]:
    """A record for each item: an id and a name if all have both, or else the name alone."""
    places, texts = [where for where, _ in items], [text for _, text in items]
    pairs = (
        _marked_pairs(texts, source, codes)
        or _coded_pairs(texts, codes)
        or split_ids(list(map(unquoted, texts)), source, _WAY_OUT)
    )
    if not pairs:
        return [Record(where, [unquoted(text)]) for where, text in items]
    cells = ([unquoted(first), unquoted(second)] for first, second in pairs)
    return with_id_header(list(map(Record, places, cells, strict=True)), source)


def _coded_pairs(texts: list[str], codes: Collection[str]) -> list[tuple[str, str]]:
    """From `mel melanoma` or `mel, melanoma`, where `mel` is known to be a code."""
    parts = [re.split(r"[\s,;]+", text, maxsplit=1) for text in texts]
    pairs = [(part[0], part[1]) for part in parts if len(part) == 2]
    return pairs if codes and len(pairs) == len(texts) and {*codes} <= {*dict(pairs)} else []


def _marked_pairs(texts: list[str], source: str, codes: Collection[str]) -> list[tuple[str, str]]:
    """From `mel=melanoma` or `0: cat`. A colon may also be part of a name, as in `Corn: rust`."""
    pairs = [(match[1], match[2]) for match in map(_PAIR.fullmatch, texts) if match]
    if len(pairs) < len(texts):
        return []
    has_ids = any(all(is_id(unquoted(pair[side])) for pair in pairs) for side in (0, 1))
    if codes or has_ids or all("=" in text for text in texts):
        return pairs
    if len(dict(pairs)) < len(pairs):
        return []
    raise InputError(
        f"{source}: is {pairs[0][0]!r} in {texts[0]!r} an id? If so, write = for each colon. "
        "If not, leave the colons out."
    )
