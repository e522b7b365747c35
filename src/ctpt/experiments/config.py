"""From YAML files and `KEY value` pairs to a frozen config."""

import difflib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from yacs.config import CfgNode

from ctpt.errors import InputError
from ctpt.experiments.hosts.choice import DEFAULTS
from ctpt.files import read_text

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML readers silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [str(key.value) for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"{repeated[0]} is given twice")
        return super().construct_mapping(node, deep)


def read_options(path: Path) -> dict[str, Any]:
    """A YAML file's values by dotted key."""
    try:
        content = yaml.load(read_text(path), _Loader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `KEY: value` lines, but holds {content!r:.60}.")
    return {key: value for key, value in _flatten(content).items() if value is not None}


def build_config(options: Mapping[str, Any]) -> CfgNode:
    """The host's defaults, overridden by `options`. A string may spell any value, as in yacs."""
    cfg = DEFAULTS.clone()
    defaults = _flatten(cfg)
    for key, value in options.items():
        if key not in defaults:
            raise InputError(f"Unknown option {key!r}. Did you mean {_nearest(key, defaults)!r}?")
        try:
            cfg.merge_from_list([key, _like(defaults[key], value)])
        except ValueError:
            kind = "another value" if defaults[key] is None else f"a value like {defaults[key]!r}"
            raise InputError(f"{key} needs {kind}, got {value!r}.") from None
    cfg.freeze()
    return cfg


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


def _flatten(node: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in node.items():
        name = f"{prefix}{key}"
        flat |= _flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat
