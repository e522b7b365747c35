"""The choice of host: Dassl where it imports, else the built-in one. `CTPT_ENGINE` forces it."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ctpt.checks import choose
from ctpt.errors import InputError
from ctpt.experiments.hosts import builtin
from ctpt.experiments.options import extend_cfg


def _choose_host() -> tuple[Any, str]:
    """The module that adapts Dassl, if it is to be used, and what the log says of the choice."""
    wanted = choose("engine", os.environ.get("CTPT_ENGINE") or "auto", ["auto", "dassl", "builtin"])
    if wanted == "builtin":
        return None, "builtin"
    try:
        import_module("dassl.engine")
    except ImportError as error:
        if wanted == "dassl":
            raise InputError(f"CTPT_ENGINE is dassl, but Dassl does not import: {error}") from None
        return None, "builtin" if error.name == "dassl" else f"builtin (Dassl: {error})"
    return import_module("ctpt.experiments.hosts.in_dassl"), "dassl"


_dassl, ENGINE = _choose_host()
DEFAULTS = (_dassl or builtin).DEFAULTS
extend_cfg(DEFAULTS)  # forks clone Dassl's defaults, so one import gives them our options

if TYPE_CHECKING:
    TrainerX = builtin.TrainerX
else:
    TrainerX = (_dassl or builtin).TrainerX

TRAINERS: dict[str, type] = {}


def register_trainer(trainer: Any) -> Any:
    """A class decorator that makes `--trainer <class name>` work on either host."""
    TRAINERS[trainer.__name__] = trainer
    if _dassl:
        _dassl.offer_trainer(trainer)
    return trainer


def fork_dataset(cfg: Any) -> Any:
    """The configured data set, built by the class that Dassl's registry has for it, or `None`."""
    return _dassl and _dassl.build_dataset(cfg)
