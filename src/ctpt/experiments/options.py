"""The options that ctpt adds to Dassl's. `docs/options.md` and `training.md` describe them."""

from dataclasses import fields
from typing import Any

from yacs.config import CfgNode

from ctpt.methods.alignment import Align
from ctpt.methods.registry import METHODS
from ctpt.methods.settings import OPTIONS
from ctpt.training.swap_objective import Swap


def method_keys() -> dict[str, str]:
    """The key in `TRAINER.CTPT` of each option that a registered method has."""
    own = {name: name.upper() for method in METHODS.values() for name in method.options}
    return {name: (option.alias or name).upper() for name, option in OPTIONS.items()} | own


def added_options() -> dict[str, Any]:
    """`None` stands for the method's own default. It also makes yacs accept 20 for 20.0."""
    return {
        "DATASET": {
            "LIMIT": -1,
            "LIMIT_SEED": -1,
            "TITLE": "",
            "CLASS_NAMES": "",
            "SUBSAMPLE_CLASSES": "all",
        },
        "TRAINER": {
            "CTPT": {
                **dict.fromkeys(method_keys().values()),
                "METHOD": "",
                "CHECKPOINT": "",
                "META_INPUT": "unit",
                "PREC": "auto",
                "DEVICE": "auto",
                "CACHE": None,
                "POOL": 0,
                "OVERWRITE": False,
                "ALIGN": {"STATS": "", **dict.fromkeys(as_node(Align))},
                "SWAP": dict.fromkeys(as_node(Swap)),
            },
            # CoOp's and MaPLe's nodes, so that their YAML files load. A fork replaces them.
            "COOP": {
                "N_CTX": 16,
                "CSC": False,
                "CTX_INIT": "",
                "PREC": "fp16",
                "CLASS_TOKEN_POSITION": "end",
            },
            "COCOOP": {"N_CTX": 16, "CTX_INIT": "", "PREC": "fp16"},
            "MAPLE": {"N_CTX": 2, "CTX_INIT": "a photo of a", "PREC": "fp16", "PROMPT_DEPTH": 9},
        },
    }


def extend_cfg(cfg: CfgNode) -> None:
    """Add ctpt's options to `cfg`. Keys that are there already keep their values."""
    _add_missing(cfg, added_options())


def given_options(node: CfgNode) -> dict[str, Any]:
    """The methods' options that `TRAINER.CTPT` sets, by their names in Python."""
    return {name: node[key] for name, key in method_keys().items() if node.get(key) is not None}


def as_node(kind: Any) -> dict[str, Any]:
    """A dataclass's defaults, by its fields' names in upper case."""
    return {field.name.upper(): field.default for field in fields(kind)}


def from_node[T](kind: type[T], node: Any) -> T:
    """The other way round. A key that is `None` leaves the field's default."""
    given = {key.lower(): node[key] for key in as_node(kind) if node[key] is not None}
    return kind(**{k: tuple(v) if isinstance(v, list) else v for k, v in given.items()})


def _add_missing(node: CfgNode, options: dict[str, Any]) -> None:
    for key, value in options.items():
        if isinstance(value, dict):
            _add_missing(node.setdefault(key, CfgNode()), value)
        else:
            node.setdefault(key, value)
