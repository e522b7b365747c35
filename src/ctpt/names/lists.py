"""The one reader of a list of class names, which is a file or the names themselves."""

import os
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

from ctpt.delimited import Record
from ctpt.errors import InputError, MissingError
from ctpt.files import read_text
from ctpt.names.columns import Entry, entries
from ctpt.names.documents import from_document
from ctpt.names.ids import WORDNET_ID, id_key, number, split_counted_ids, split_marked_ids
from ctpt.names.lines import from_commas, from_lines
from ctpt.names.text import check_name
from ctpt.names.wordnet import name_wordnet_ids

_FILE_NAME = re.compile(r"[^,=:\[{]*\.[A-Za-z]\w*|.*\.(txt|csv|tsv|json|ya?ml)", re.IGNORECASE)


def class_names(value: str) -> list[str]:
    """The names in the file `value`, or in `value` itself. Numbered ones go by their numbers."""
    return [entry.name for entry in read_entries(value)]


def read_entries(value: str, codes: Collection[str] = ()) -> list[Entry]:
    """Each name with its ids. `codes` are the ids that names are wanted for, if they are known."""
    path = Path(os.path.expanduser(value))
    if value and os.path.exists(path):
        source, records = value, _read_file(path, value, codes)
    elif _FILE_NAME.fullmatch(value):
        raise MissingError(f"No such file of class names: {value}")
    else:
        source = "The list of classes"
        typed = from_lines(value, source, False, codes) if "\n" in value else None
        records = from_document(value, source, "") or typed or from_commas(value, source, codes)
    if not records:
        raise InputError(f"{source} holds no class names. Write one on each line.")
    found = _tidied(entries(records, source, codes), source)
    _check_names(found, codes)
    if all(entry.ids and number(entry.ids[0]) is not None for entry in found):
        found.sort(key=lambda entry: number(entry.ids[0]) or 0)
    return found


def _read_file(path: Path, source: str, codes: Collection[str]) -> list[Record]:
    text, suffix = read_text(path), path.suffix.lower()
    records = from_document(text, source, suffix)
    return (
        from_lines(text, source, suffix in (".csv", ".tsv"), codes) if records is None else records
    )


def _tidied(found: list[Entry], source: str) -> list[Entry]:
    """The entries with plain names. A name may still hold an id, as in `1 001.Albatross`."""
    while pairs := _inner_ids(found):
        zipped = zip(found, pairs, strict=True)
        found = [Entry(old.where, _with_id(old.ids, key), name) for old, (key, name) in zipped]
    names = name_wordnet_ids([entry.name for entry in found], source, "Write its name after it.")
    tidy = []
    for (where, ids, written), name in zip(found, names, strict=True):
        plain = " ".join(unicodedata.normalize("NFC", name).split())
        tidy.append(Entry(where, ids if name == written else [*ids, written], plain))
    return tidy


def _inner_ids(found: list[Entry]) -> list[tuple[str, str]] | None:
    """ImageNet's own kit has a bare index after the WordNet id, as in `n02119789 1 kit_fox`."""
    names = [entry.name for entry in found]
    has_wordnet_ids = all(any(map(WORDNET_ID.fullmatch, entry.ids)) for entry in found)
    return split_marked_ids(names) or (split_counted_ids(names) if has_wordnet_ids else None)


def _check_names(found: list[Entry], codes: Collection[str]) -> None:
    """A long map, such as all of WordNet, may have odd names for ids that are not wanted."""
    wanted = set(map(id_key, codes))
    used = [entry for entry in found if wanted.intersection(map(id_key, entry.ids))]
    for entry in used or found:
        check_name(entry.name, entry.where)


def _with_id(ids: list[str], new: str) -> list[str]:
    """A second number would give some id to two classes."""
    return ids if ids and number(new) is not None else [*ids, new]
