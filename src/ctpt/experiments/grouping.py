"""Runs into the rows of a table. Only runs that differ in nothing but the seed share a cell.

A row also spans data sets. There, a value that is the method's own for each data set, such as
λ = 50 on Caltech101 and 20 on ImageNet-A, counts as one setting.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ctpt.benchmarks import FINE_GRAINED, SHIFTS
from ctpt.checks import spelling
from ctpt.experiments.defaults import departures, usual_settings
from ctpt.experiments.identity import OF_THE_DATA, digest, without_seed
from ctpt.experiments.runs import Run
from ctpt.files import json_digest
from ctpt.methods.settings import FOUR_PROMPTS

_ALWAYS_NAMED = ("lam", "temperature", "meta_input")
_FIRST = ("ZeroShot", "TPT", "CTPT")


@dataclass
class Row:
    identity: dict[str, Any]  # the settings that are not the method's usual ones
    named: list[str]  # those of them that the label shows
    cells: dict[str, list[Run]] = field(default_factory=dict)  # by data set, a run for each seed

    @property
    def label(self) -> str:
        heading = " ".join(str(self.identity.get(key, "")) for key in ("backbone", "trainer"))
        details = [_show(key, self.identity[key]) for key in self.named if key in self.identity]
        return heading.strip() + (f" ({', '.join(details)})" if details else "")


def group(runs: list[Run]) -> tuple[list[Row], list[str]]:
    """The rows in the paper's order, and a note on each run that repeats another's seed."""
    rows: dict[str, Row] = {}
    notes, versions = [], _data_versions(runs)
    for run in runs:
        identity = _identity(run, versions)
        row = rows.setdefault(digest(identity), Row(identity, _worth_naming(run, identity)))
        cell = row.cells.setdefault(run.settings["dataset"], [])
        seed = run.settings.get("seed")
        if twin := next((other for other in cell if other.settings.get("seed") == seed), None):
            notes.append(f"Left out: {run.path} has the settings and the seed of {twin.path}.")
        else:
            cell.append(run)
    _tell_apart(list(rows.values()))
    return sorted(rows.values(), key=_place), notes


def datasets_of(rows: list[Row]) -> list[str]:
    names = {name for row in rows for name in row.cells}
    known = [name for name in (*FINE_GRAINED, *SHIFTS) if name in names]
    return known + sorted(names - set(known))


def _data_facts(run: Run) -> dict[tuple[Any, ...], Any]:
    """What the run says of its data, keyed by all that may rightly change it."""
    get = run.settings.get
    data = (get("dataset"), get("subsample_classes"))
    test = (get("split"), get("limit"), get("limit") is not None and get("seed"))
    train = (get("shots"), get("shots") is not None and get("seed"))
    scopes = {"classes_hash": (), "images_hash": test, "train_hash": train}
    scopes |= {"train_files": train, "val_files": train}
    return {(key, *data, *scope): get(key) for key, scope in scopes.items() if get(key)}


def _data_versions(runs: list[Run]) -> dict[tuple[Any, ...], set[Any]]:
    versions = defaultdict(set)
    for run in runs:
        for fact, value in _data_facts(run).items():
            versions[fact].add(value)
    return versions


def _identity(run: Run, versions: dict[tuple[Any, ...], set[Any]]) -> dict[str, Any]:
    skipped = {"dataset", *usual_settings(run.settings)}
    shared = without_seed(run.settings)
    identity = {key: x for key, x in shared.items() if key not in skipped and x is not None}
    identity |= departures(run.settings)
    trainer = identity["trainer"]
    if spelling(method := run.settings.get("method", trainer)) != spelling(trainer):
        identity["method"] = method
    # Two data sets can go by one name: other images, or other class names.
    return identity | {f[0]: v for f, v in _data_facts(run).items() if len(versions[f]) > 1}


def _worth_naming(run: Run, identity: dict[str, Any]) -> list[str]:
    notable = {"method", *usual_settings(run.settings), *_ALWAYS_NAMED, *OF_THE_DATA}
    return [key for key in identity if key in notable]


def _tell_apart(rows: list[Row]) -> None:
    """Name more settings, the short ones first, until no two labels are alike."""
    for key in ("limit", "precision"):
        _name_if_varied(rows, key)
    lengths = {key: len(str(value)) for row in rows for key, value in row.identity.items()}
    for key in sorted(lengths, key=lambda key: (lengths[key] > 8, lengths[key] > 20)):
        alike = defaultdict(list)
        for row in rows:
            alike[row.label].append(row)
        for clashing in alike.values():
            _name_if_varied(clashing, key)


def _name_if_varied(rows: list[Row], key: str) -> None:
    if len({json.dumps(row.identity.get(key)) for row in rows}) > 1:
        for row in rows:
            if key not in row.named:
                row.named.append(key)


def _show(key: str, value: Any) -> str:
    if key == "prompt" and isinstance(value, list):
        return "ensemble" if value == list(FOUR_PROMPTS) else _short(" + ".join(map(str, value)))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return f"{key}={_short(str(value))}"


def _short(text: str) -> str:
    return text if len(text) <= 48 else f"{text[:36]}... {json_digest(text)[:7]}"


def _place(row: Row) -> tuple[Any, ...]:
    get = row.identity.get
    rank = _FIRST.index(get("trainer")) if get("trainer") in _FIRST else len(_FIRST)
    scope = [str(get(key, "")) for key in ("backbone", "split", "limit", "prompt")]
    return (*scope, rank, get("trainer"), get("lam", float("inf")), row.label)
