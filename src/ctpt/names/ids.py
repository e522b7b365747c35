"""Telling ids from names, also where both are in one piece of text."""

import re
from collections.abc import Sequence

from ctpt.errors import InputError
from ctpt.names.text import reading

WORDNET_ID = re.compile(r"n\d{8}")
_NUMBER = re.compile(r"([0-9]{1,18})(\.0+)?")  # A column with a gap is saved as floats.
_OPEN_IMAGES_ID = re.compile(r"/[mg]/\w+")
_WORDS = r".*[^\W\d_].*"
_ID_FIRST = re.compile(
    r"(?P<id>n\d{8}|[0-9]{1,18})"
    rf"(?:(?P<mark>\s*[:=)]|\.(?!\d)|\s+-\s)\s*|[\s_-]+)(?P<name>{_WORDS})"
)
_ID_LAST = re.compile(rf"(?P<name>{_WORDS}?)\s+(?P<id>[0-9]{{1,18}})")
_YEARS = range(1880, 2100)


def number(text: str) -> int | None:
    match = _NUMBER.fullmatch(text)
    return int(match[1]) if match else None


def is_id(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in (_NUMBER, WORDNET_ID, _OPEN_IMAGES_ID))


def id_key(text: str) -> str:
    """What two spellings of one id share: `007`, `7` and `7.0` are one, and so are `A` and `a`."""
    return reading(text) if number(text) is None else str(number(text))


def split_marked_ids(texts: Sequence[str]) -> list[tuple[str, str]] | None:
    """Ids and names, if all `texts` start with what can only be an id, as `001.Albatross` does."""
    matches = _matches(_ID_FIRST, texts)
    return _pairs(matches) if len(matches) == len(texts) and _are_marked(matches) else None


def split_counted_ids(texts: Sequence[str]) -> list[tuple[str, str]] | None:
    """Ids and names, if all `texts` start with a number, and those count from 0 or from 1."""
    matches = _matches(_ID_FIRST, texts)
    return _pairs(matches) if len(matches) == len(texts) and _count_up(matches) else None


def split_ids(texts: Sequence[str], source: object, way_out: str) -> list[tuple[str, str]] | None:
    """Ids and names, if `texts` are numbered. Numbers that may be part of the names are refused.

    `way_out` tells the user how to say which of the two is meant.
    """
    for pattern in (_ID_FIRST, _ID_LAST):
        matches = _matches(pattern, texts)
        if 2 * len(matches) <= len(texts):
            continue
        if (pattern is _ID_FIRST and _are_marked(matches)) or _count_up(matches):
            if odd := [text for text in texts if not pattern.fullmatch(text)]:
                raise InputError(f"{source}: {odd[0]!r} lacks the id and name that the rest have.")
            return _pairs(matches)
        if pattern is _ID_FIRST and len(matches) == len(texts) and _may_be_ids(matches):
            raise InputError(f"{source}: is the number in {texts[0]!r} an id? {way_out}")
    return None


def _matches(pattern: re.Pattern[str], texts: Sequence[str]) -> list[re.Match[str]]:
    return [match for text in texts if (match := pattern.fullmatch(text))]


def _pairs(matches: list[re.Match[str]]) -> list[tuple[str, str]]:
    return [(match["id"], match["name"]) for match in matches]


def _are_marked(matches: list[re.Match[str]]) -> bool:
    """Whether punctuation, WordNet's form or leading zeros show that these are ids."""
    ids = [match["id"] for match in matches]
    is_padded = len(set(map(len, ids))) == 1 and any(re.match(r"0\d", text) for text in ids)
    if is_padded and _may_be_ids(matches):
        return True
    return all(match["mark"] or WORDNET_ID.fullmatch(match["id"]) for match in matches)


def _may_be_ids(matches: list[re.Match[str]]) -> bool:
    """Not in `2012 Audi`, nor where the names need their numbers, as `1 star` and `2 stars` do."""
    numbers = {number(match["id"]) for match in matches}
    names = {reading(match["name"]).removesuffix("s") for match in matches}
    are_years = all(value in _YEARS for value in numbers)
    # ImageNet's list repeats a few of its names.
    return len(numbers) == len(matches) and len(names) > 0.9 * len(matches) and not are_years


def _count_up(matches: list[re.Match[str]]) -> bool:
    numbers = {number(match["id"]) for match in matches}
    runs = [set(range(start, start + len(matches))) for start in (0, 1)]
    return numbers in runs and _may_be_ids(matches)
