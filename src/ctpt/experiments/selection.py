"""The rows and the data sets that a user's names stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ctpt.checks import choose, spelling
from ctpt.errors import InputError
from ctpt.experiments.grouping import Row
lazy from ctpt.experiments.downloads import benchmark_named  # it imports every trainer's options


def rows_named(rows: Sequence[Row], name: str) -> list[Row]:
    """By the label, with or without its backbone. A method's name stands for all of its rows."""
    for form in (str, spelling):
        for place in range(len(rows[0].names)):
            if found := [row for row in rows if form(row.names[place]) == form(name)]:
                return found
    return []


def chosen_rows(rows: Sequence[Row], names: Sequence[str]) -> list[Row]:
    """In the order of `names`, within each backbone."""
    found = [row for name in names for row in _existing(rows, name)] if names else rows
    return sorted(dict.fromkeys(found), key=lambda row: row.backbone)


def references(rows: Sequence[Row], name: str) -> dict[str, Row]:
    """For each backbone, the row that its others are tested against."""
    by_backbone: dict[str, Row] = {}
    for row in _existing(rows, name):
        if (other := by_backbone.setdefault(row.backbone, row)) is not row:
            raise InputError(f"{name!r} is both {other.name!r} and {row.name!r}. Give one of them.")
    return by_backbone


def dataset_named(present: Sequence[str], name: str) -> str:
    if name in present:
        return name
    benchmark = benchmark_named(name)
    return choose("data set", benchmark.name if benchmark else name, present)


def renamed(
    rows: Sequence[Row], datasets: Sequence[str], names: Mapping[str, str]
) -> tuple[dict[Row, Row], dict[str, str]]:
    """What each row becomes, and the new titles of data sets."""
    new_rows, titles = {row: row for row in rows}, {}
    for old, new in names.items():
        found = rows_named(rows, old)
        for row in found:
            # One name for several rows keeps the details that tell them apart.
            several = sum(other.backbone == row.backbone for other in found) > 1
            new_rows[row] = replace(row, title=new, named=row.named if several else [])
        if not found:
            try:
                titles[dataset_named(datasets, old)] = new
            except InputError:
                raise _unknown(f"row or data set {old!r}", rows, datasets) from None
    return new_rows, titles


def _existing(rows: Sequence[Row], name: str) -> list[Row]:
    if not (found := rows_named(rows, name)):
        raise _unknown(f"row {name!r}", rows)
    return found


def _unknown(what: str, rows: Sequence[Row], more: Sequence[str] = ()) -> InputError:
    choices = dict.fromkeys([*(row.name for row in rows), *more])
    return InputError(f"Unknown {what}. Choices: {', '.join(map(repr, choices))}.")
