"""Runs into the rows of a table. Only runs that differ in nothing but the seed share a cell.

A row also spans data sets. There, a value that is the method's own for each data set, such as
λ = 50 on Caltech101 and 20 on ImageNet-A, counts as one setting.
"""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ctpt.checks import spelling
from ctpt.experiments.columns import HALVES, Part
from ctpt.experiments.defaults import departures, source_of, usual_settings
from ctpt.experiments.identity import OF_THE_DATA, digest, without_seed
from ctpt.experiments.runs import Run
from ctpt.files import json_digest
from ctpt.methods.settings import FOUR_PROMPTS
from ctpt.methods.templates import TEMPLATE, template_name

_ALWAYS_NAMED = ("lam", "temperature", "meta_input")
_FIRST = ("ZeroShot", "TPT", "CTPT")


@dataclass(eq=False)
class Row:
    identity: dict[str, Any]  # the settings that are not the method's usual ones
    named: list[str]  # those of them that the label shows
    title: str  # the user's name for it, or else its method's
    cells: dict[Part, list[Run]] = field(default_factory=dict)  # a run for each seed

    @property
    def backbone(self) -> str:
        return self.identity.get("backbone", "")

    @property
    def name(self) -> str:
        values = self._shared() | self.identity if "row" in self.identity else self.identity
        details = [_show(key, values[key]) for key in self.named if values.get(key) is not None]
        return self.title + (f" ({', '.join(details)})" if details else "")

    @property
    def label(self) -> str:
        return f"{self.backbone} {self.name}".strip()

    @property
    def names(self) -> list[str]:
        """All that a user may call it, from the most exact on."""
        return [self.label, self.name, self.title, _method(self.identity)]

    def _shared(self) -> dict[str, Any]:
        """What all its runs agree on. Rows that a user gave one label each show their value."""
        first, *others = (run.settings for runs in self.cells.values() for run in runs)
        return {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}


def group(runs: list[Run]) -> tuple[list[Row], list[str]]:
    """The rows in their grid's or the paper's order, and a note on each run that repeats a seed."""
    rows: dict[str, Row] = {}
    notes, versions = [], _data_versions(runs)
    side_by_side = {run.settings.get("subsample_classes") for run in runs} >= set(HALVES)
    for run in runs:
        identity = _identity(run, versions)
        subset = identity.pop("subsample_classes", "") if side_by_side else ""
        row = rows.setdefault(digest(identity), _new_row(run, identity))
        cell = row.cells.setdefault(Part(run.settings["dataset"], subset), [])
        seed = run.settings.get("seed")
        if twin := next((other for other in cell if other.settings.get("seed") == seed), None):
            notes.append(f"Left out: {run.path} has the settings and the seed of {twin.path}.")
        else:
            cell.append(run)
    _tell_apart(list(rows.values()))
    return sorted(rows.values(), key=_place), notes


def _new_row(run: Run, identity: dict[str, Any]) -> Row:
    if "row" in identity:
        return Row(identity, [], identity["row"])
    notable = {*usual_settings(run.settings), *_ALWAYS_NAMED, *OF_THE_DATA} - {"method"}
    return Row(identity, [key for key in identity if key in notable], _method(identity))


def _method(identity: dict[str, Any]) -> str:
    return identity.get("method", identity["trainer"])


def _data_facts(run: Run) -> dict[tuple[Any, ...], Any]:
    """What the run says of its data, keyed by all that may rightly change it."""
    get = run.settings.get
    # Another program lists the same data in its own way.
    data = (get("dataset"), get("subsample_classes"), get("external") and get("trainer"))
    test = (get("split"), get("limit"), get("limit") is not None and get("limit_seed", get("seed")))
    train = (get("shots"), get("shots") is not None and get("seed"))
    scopes = {"classes_hash": (), "images_hash": test, "train_hash": train}
    scopes |= {"train_files": train, "val_files": train, "descriptions": (get("prompt_files"),)}
    return {(key, *data, *scope): get(key) for key, scope in scopes.items() if get(key)}


def _data_versions(runs: list[Run]) -> dict[tuple[Any, ...], set[Any]]:
    versions = defaultdict(set)
    for run in runs:
        for fact, value in _data_facts(run).items():
            versions[fact].add(value)
    return versions


def _identity(run: Run, versions: dict[tuple[Any, ...], set[Any]]) -> dict[str, Any]:
    skipped = {"dataset", "defaults", *usual_settings(run.settings)}
    shared = without_seed(run.settings)
    identity = {key: x for key, x in shared.items() if key not in skipped and x is not None}
    identity |= departures(run.settings)
    if "prompt" in identity:
        own = template_name(source_of(run.settings))
        identity["prompt"] = [TEMPLATE if text == own else text for text in identity["prompt"]]
    if run.row.get("label"):
        identity["row"] = run.row["label"]
    trainer = identity["trainer"]
    if spelling(method := run.settings.get("method", trainer)) != spelling(trainer):
        identity["method"] = method
    # Two data sets can go by one name: other images, or other class names.
    return identity | {f[0]: v for f, v in _data_facts(run).items() if len(versions[f]) > 1}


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
    return f"{key.removeprefix('options.')}={_short(str(value))}"


def _short(text: str) -> str:
    return text if len(text) <= 48 else f"{text[:36]}... {json_digest(text)[:7]}"


def _place(row: Row) -> tuple[Any, ...]:
    get = row.identity.get
    rank = _FIRST.index(get("trainer")) if get("trainer") in _FIRST else len(_FIRST)
    scope = [str(get(key, "")) for key in ("split", "limit", "prompt")]
    given = min(run.row.get("place", math.inf) for runs in row.cells.values() for run in runs)
    return (row.backbone, given, *scope, rank, get("trainer"), get("lam", math.inf), row.label)
