"""From YAML files and `KEY value` pairs to a frozen config."""

import difflib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from yacs.config import CfgNode

from ctpt.checks import spelling
from ctpt.errors import InputError
from ctpt.experiments.hosts.choice import DEFAULTS
from ctpt.experiments.options import method_keys
from ctpt.files import read_text
from ctpt.mappings import flattened
from ctpt.notes import note

_NAMES = "DATASET.CLASS_NAMES"
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML readers silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [str(key.value) for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"{repeated[0]} is given twice")
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[Any, Any]:
    try:
        content = yaml.load(read_text(path), _Loader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `KEY: value` lines, but holds {content!r:.60}.")
    return content


def read_options(path: Path) -> dict[str, Any]:
    """A YAML file's values by dotted key."""
    content = read_yaml(path)
    options = {key: value for key, value in _flatten(content).items() if value is not None}
    return _without_other_trainers(options, path)


def _without_other_trainers(options: dict[str, Any], path: Path) -> dict[str, Any]:
    """A fork's file may have a node for its own trainer. A misspelling of ours is still refused."""
    ours = [name for name, node in DEFAULTS.TRAINER.items() if isinstance(node, Mapping)]
    nodes = {match[1] for key in options if (match := re.match(r"TRAINER\.([^.]+)\.", key))}
    for node in sorted(node for node in nodes if not _may_mean(node, ours)):
        note(f"{path}: passed over TRAINER.{node}, which is for another trainer.")
        options = {k: v for k, v in options.items() if not k.startswith(f"TRAINER.{node}.")}
    return options


def _may_mean(node: str, ours: list[str]) -> bool:
    """Whether `node` is one of `ours` but for case, punctuation, or letters swapped or cut off.

    Mere likeness is no sign of a slip: `KGCOOP`, `LOCOOP` and `RTPT` are other trainers.
    """
    typed = spelling(node)
    return any(sorted(typed) == sorted(name) or typed == name[:-1] for name in map(spelling, ours))


def build_config(options: Mapping[str, Any]) -> CfgNode:
    """The host's defaults, overridden by `options`. A string may spell any value, as in yacs."""
    cfg = DEFAULTS.clone()
    defaults = _flatten(cfg)
    for key, value in _flatten(options).items():
        if key not in defaults:
            raise InputError(f"Unknown option {key!r}. Did you mean {_nearest(key, defaults)!r}?")
        try:
            cfg.merge_from_list([key, _like(defaults[key], value)])
        except ValueError:
            kind = "another value" if defaults[key] is None else f"a value like {defaults[key]!r}"
            raise InputError(f"{key} needs {kind}, got {value!r}.") from None
    cfg.freeze()
    return cfg


def values_by_key(options: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The values to try for each option. A method's options may go by their names in Python.

    A list holds several values, unless the option itself takes one, as `INPUT.TRANSFORMS` does.
    """
    defaults, found = _flatten(DEFAULTS), dict[str, list[Any]]()
    short = {x: own for name, own in method_keys().items() for x in (name, own.lower())}
    for name, value in flattened(options, whole=[_NAMES]).items():
        key = f"TRAINER.CTPT.{short[name]}" if name in short else name
        if key in found or value == []:
            raise InputError(f"{name} is given twice or is empty. Give one list of its values.")
        takes_list = key == _NAMES or isinstance(defaults.get(key), list | tuple)
        several = isinstance(value, list) and (not takes_list or _is_nested(value))
        found[key] = value if several else [value]
    return found


def _is_nested(values: list[Any]) -> bool:
    return all(isinstance(value, list | tuple | Mapping) for value in values)


def _like(default: Any, value: Any) -> Any:
    """Spare users the traps of yacs: `1` for a float, `2024` for a string, `off` and `None`."""
    if isinstance(default, str) and not isinstance(value, list | dict):
        return repr(str(value))
    if isinstance(default, float):
        with suppress(TypeError, ValueError):
            return float(value)
    if default is not None and value == "None":
        raise ValueError(value)
    return _SWITCHES.get(value.lower(), value) if isinstance(value, str) else value


def _nearest(key: str, known: Mapping[str, Any]) -> str:
    leaf = key.upper().rpartition(".")[2]
    candidates = [name for name in known if name.rpartition(".")[2] == leaf] or list(known)
    return difflib.get_close_matches(key.upper(), candidates, n=1, cutoff=0)[0]


def _flatten(node: Mapping[Any, Any]) -> dict[str, Any]:
    flat = flattened(node, whole=[_NAMES])
    if isinstance(flat.get(_NAMES), list | Mapping):  # The option is text, which may spell either.
        flat[_NAMES] = json.dumps(flat[_NAMES], default=str)
    return flat
