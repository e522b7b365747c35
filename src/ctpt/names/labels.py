"""Class names for a data set's labels, which are its folders' names or a table's cells."""

import re
from collections.abc import Collection
from typing import NamedTuple

from ctpt.errors import InputError
from ctpt.names.columns import Entry
from ctpt.names.ids import WORDNET_ID, id_key, is_id, number, split_ids, split_marked_ids
from ctpt.names.lists import read_entries
from ctpt.names.text import check_name, examples, reading
from ctpt.names.wordnet import name_wordnet_ids
from ctpt.notes import note

OPTION = "DATASET.CLASS_NAMES"
_CODE = re.compile(  # such as `class_1`, `True`, `0.5` or `3 7`
    r"(?:c|cls|class|label|id|cat|category|folder)[ _-]?([0-9]{1,18})"
    r"|true|false|-?\d+(?:[ .,;|]\d+)+",
    re.IGNORECASE,
)


class Classes(NamedTuple):
    names: list[str]
    places: dict[str, int]  # of each label's class
    given: set[str]  # the labels that the user has named


def name_labels(labels: Collection[str], given: str, source: object) -> Classes:
    """The classes, in the labels' order. `given` is the value of `DATASET.CLASS_NAMES`."""
    are_numbers = all(number(label) is not None for label in labels)
    ordered = sorted(labels, key=lambda label: (number(label) if are_numbers else 0, label))
    named = _given_names(ordered, read_entries(given, ordered)) if given else {}
    own = _own_names([label for label in ordered if label not in named], source)
    _check_spellings(own, source)
    classes = Classes([], {}, set(named))
    by_reading: dict[str, int] = {}
    for label in ordered:
        name = named.get(label) or own[label]
        # Labels that were given one name are one class, but ImageNet has two kinds of "missile".
        key = label if WORDNET_ID.match(label) else reading(name)
        if key not in by_reading:
            by_reading[key] = len(classes.names)
            classes.names.append(name)
        classes.places[label] = by_reading[key]
    return classes


def _pairs_advice(labels: list[str]) -> str:
    pairs = ",".join(f"{label}=name" for label in labels[:2])
    return f"Give names with {OPTION}: a file of ids and names, or pairs as in '{pairs}'."


def _own_names(labels: list[str], source: object) -> dict[str, str]:
    """The names that the labels hold themselves."""
    way_out = _pairs_advice(labels)
    pairs = split_marked_ids(labels) or _numbered(labels, source, way_out)
    names = name_wordnet_ids([name for _, name in pairs] if pairs else labels, source, way_out)
    codes = [name for name in names if is_id(name) or _CODE.fullmatch(name)]
    if 2 * len(codes) > len(names):
        raise InputError(
            f"{source} has ids for class names: {examples(codes)}. {way_out} "
            "If these are the real names, list them in that option."
        )
    if codes:
        note(f"{source}: {examples(codes)} will be read as class names. {_pairs_advice(codes)}")
    for name in names:
        check_name(name, str(source))
    return dict(zip(labels, names, strict=True))


def _numbered(labels: list[str], source: object, way_out: str) -> list[tuple[str, str]] | None:
    """Only ids in front count. At the end of a label, as in `grade 1`, a number is its name's."""
    in_front = sum(bool(re.match(r"n?\d", label)) for label in labels)
    return split_ids(labels, source, way_out) if in_front == len(labels) else None


def _check_spellings(names: dict[str, str], source: object) -> None:
    """Two names that CLIP reads alike would tie, and one of them could never be right."""
    seen: dict[str, str] = {}
    for label in sorted(label for label in names if not WORDNET_ID.match(label)):
        if (first := seen.setdefault(reading(names[label]), label)) != label:
            raise InputError(f"{source} spells one class as {first!r} and {label!r}. Choose one.")


def _given_names(labels: list[str], entries: list[Entry]) -> dict[str, str]:
    """The names that `entries` have for labels. A map may leave out labels that are names."""
    by_key = {reading(entry.name): entry.name for entry in entries}
    by_id = {id_key(key): entry.name for entry in entries for key in entry.ids}
    names = {x: name for x in labels if (name := by_id.get(id_key(x)) or by_key.get(reading(x)))}
    if len(names) < len(labels) and (in_order := _by_position(labels, entries)):
        return in_order
    unnamed = [label for label in labels if label not in names]
    is_all_used = set(names.values()) == {entry.name for entry in entries}
    if unnamed and (not is_all_used or any(number(label) is not None for label in unnamed)):
        raise InputError(
            f"{OPTION} does not say which name is for {examples(unnamed)}. {_pairs_advice(unnamed)}"
        )
    return names


def _by_position(labels: list[str], entries: list[Entry]) -> dict[str, str]:
    """A plain list names numbered labels, where it is clear whether they count from 0 or 1."""
    names = [entry.name for entry in entries]
    ids = [key for entry in entries for key in entry.ids]
    if not all(map(WORDNET_ID.fullmatch, ids)):  # A list of those is in the order of the indices.
        return {}
    if all(map(WORDNET_ID.fullmatch, labels)) and not ids and len(names) == len(labels):
        return dict(zip(labels, names, strict=True))
    codes = (match[1] or "" if (match := _CODE.fullmatch(label)) else label for label in labels)
    numbers = [value for value in map(number, codes) if value is not None]
    starts = [n for n in (0, 1) if all(n <= value < n + len(names) for value in numbers)]
    if len(numbers) < len(labels) or len(starts) != 1:
        return {}
    return {label: names[value - starts[0]] for label, value in zip(labels, numbers, strict=True)}
