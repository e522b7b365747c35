"""A grid, from its YAML file."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from ctpt.benchmarks import FINE_GRAINED, SHIFTS
from ctpt.checks import choose, integer, spelling
from ctpt.errors import InputError
from ctpt.experiments.config import read_yaml, values_by_key
from ctpt.experiments.data import known_source
from ctpt.experiments.grid import Grid, GridData
from ctpt.experiments.hosts.choice import TRAINERS
from ctpt.experiments.setup import folder_label
from ctpt.experiments.table_options import TableOptions
from ctpt.experiments.variants import Variant
from ctpt.methods.registry import find_method

_KEYS = ("datasets", "backbones", "seeds", "methods", "options", "root", "train_on", "table")
_ROW_KEYS = ("method", "trainer", "name", "label", "options", "start", "config")
_DATA_KEYS = ("dataset", "name", "root", "class_names")
_GROUPS = {"fine_grained": FINE_GRAINED, "shifts": SHIFTS}


def read_grid(path: Path) -> Grid:
    """The grid is named for its file."""
    content = read_yaml(path)
    try:
        return _grid(path.stem, _entries(content, _KEYS, "key"))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _grid(name: str, content: dict[str, Any]) -> Grid:
    for key in ("datasets", "methods"):
        if key not in content:
            raise InputError(f"There are no {key}. Add a line such as `{key}: [a, b]`.")
    given: dict[str, Any] = {k: _text(k, content[k]) for k in ("root", "train_on") if k in content}
    if "backbones" in content:
        given["backbones"] = _texts("backbones", content["backbones"])
    if "seeds" in content:
        given["seeds"] = [integer("A seed", seed, 0) for seed in _listed("seeds", content["seeds"])]
    variants = [_variant(entry) for entry in _listed("methods", content["methods"])]
    _check_distinct("methods", [variant.name for variant in variants])
    datasets = [x for entry in _listed("datasets", content["datasets"]) for x in _datasets(entry)]
    options, table = _options(content), _table(content.get("table", {}))
    return Grid(name, variants, told_apart(datasets), options=options, table=table, **given)


def _variant(entry: Any) -> Variant:
    entry = _entries({"method": entry} if isinstance(entry, str) else entry, _ROW_KEYS, "key")
    if ("method" in entry) == ("trainer" in entry):
        raise InputError(f"Give either a method or a trainer in {entry}.")
    text = {key: _text(key, x) for key, x in entry.items() if key not in ("options", "start")}
    trainer, method = _trainer_and_method(text)
    options = _options(entry)
    constant = {
        key: values[0] for key, values in values_by_key(options).items() if len(values) == 1
    }
    start = _variant(entry["start"]) if "start" in entry else None
    words = [(method or trainer).lower(), text.get("config"), start.name if start else ""]
    name = text.get("name") or folder_label(list(filter(None, words)), constant)
    suffix = f"_{text['config']}" if "config" in text else ""
    return Variant(name, trainer, options, start, suffix, method, text.get("label", ""))


def _trainer_and_method(entry: dict[str, str]) -> tuple[str, str]:
    """A method runs in the trainer that has its name, and a user's method in `CTPT`."""
    if "trainer" in entry:
        return choose("trainer", entry["trainer"], TRAINERS), ""
    trainer = {spelling(name): name for name in TRAINERS}.get(spelling(entry["method"]))
    if trainer and not hasattr(TRAINERS[trainer], "method"):  # it learns a prompt
        return trainer, ""
    try:
        return trainer or "CTPT", find_method(entry["method"])[0]
    except InputError as error:
        raise InputError(f"{error} A method of your own needs --import FILE.") from None


def _datasets(entry: Any) -> list[GridData]:
    if not isinstance(entry, dict):
        return list(map(GridData, _GROUPS.get(text := _text("A data set", entry), [text])))
    entry = _entries(entry, _DATA_KEYS, "key of a data set")
    dataset, name, root = (_text(key, entry.get(key, "")) for key in _DATA_KEYS[:3])
    if not dataset and known_source(name):
        dataset, name = name, ""
    elif not dataset:
        dataset, root = root, ""
    if not dataset:
        raise InputError(f"{entry} does not say where the data is. Add its `root`.")
    return [GridData(dataset, name, root, entry.get("class_names", ""))]


def told_apart(datasets: Sequence[GridData]) -> list[GridData]:
    """Folders that end alike are named with those above them: `blur/5` and `noise/5`."""
    paths = {x: Path(x.dataset).expanduser().resolve() for x in datasets if not x.title}
    named = {}
    for data, path in paths.items():
        others = {other for other in paths.values() if other != path}
        tails = (path.parts[-depth:] for depth in range(1, len(path.parts) + 1))
        tail = next(x for x in tails if all(other.parts[-len(x) :] != x for other in others))
        named[data] = data._replace(title="/".join(tail)) if len(tail) > 1 else data
    found = list(dict.fromkeys(named.get(data, data) for data in datasets))
    _check_distinct("data sets", [data.title or data.dataset for data in found])
    return found


def _options(entry: dict[str, Any]) -> dict[str, Any]:
    options = entry.get("options", {})
    if not isinstance(options, dict):
        raise InputError(f"options must be like {{DATASET.LIMIT: 200}}, got {options!r}.")
    return options


def _table(entry: Any) -> TableOptions:
    given = _entries(entry, [field.name for field in fields(TableOptions)], "key of the table")
    given |= {
        key: _texts(key, given[key]) for key in given.keys() & {"metrics", "rows", "datasets"}
    }
    names = given.get("rename", {})
    if not isinstance(names, dict):
        raise InputError(f"rename must be like {{ctpt: C-TPT}}, got {names!r}.")
    given["rename"] = {str(old): str(new) for old, new in names.items()}
    return TableOptions(**given)


def _entries(content: Any, keys: Collection[str], kind: str) -> dict[str, Any]:
    """Under the keys' own spellings. A key with nothing after it counts as absent."""
    if not isinstance(content, dict):
        raise InputError(f"Expected `key: value` with {', '.join(keys)}, got {content!r}.")
    return {choose(kind, key, keys): value for key, value in content.items() if value is not None}


def _listed(key: str, value: Any) -> list[Any]:
    if value == []:
        raise InputError(f"The list of {key} is empty. Name at least one.")
    return value if isinstance(value, list) else [value]


def _texts(key: str, value: Any) -> list[str]:
    return [_text(f"Each of the {key}", item) for item in _listed(key, value)]


def _text(what: str, value: Any) -> str:
    if type(value) not in (str, int):
        raise InputError(f"{what} must be text, got {value!r}. If it is, put it in quotes.")
    return str(value)


def _check_distinct(kind: str, names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"Two {kind} are called {name!r}. Give each its own `name`.")
