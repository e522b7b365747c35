"""A hash of what a user's method computes, which changes when its code or its constants do.

It follows the functions, classes and values that the method refers to. Comments, line numbers and
the rest of the user's file do not count, and well-known libraries count by name alone.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctpt.files import json_digest

_PLAIN = (
    *(type(None), bool, int, float, complex, str, bytes, range, slice, PurePath),
    *(np.generic, np.dtype, torch.dtype),
)
_LIBRARIES = {
    *sys.stdlib_module_names,
    *("ctpt", "torch", "torchvision", "torchmetrics", "numpy", "scipy", "sklearn", "einops"),
    *("PIL", "pandas", "matplotlib", "tqdm", "wandb", "transformers", "timm", "open_clip", "yacs"),
}


def code_digest(thing: object) -> str:
    return json_digest(list(_Walk().describe(thing)))[:16]


class _Walk:
    def __init__(self) -> None:
        self._seen: dict[int, object] = {}  # holds each object, so that no id is used again

    def describe(self, thing: Any) -> Iterator[str]:
        if isinstance(thing, _PLAIN):
            yield repr(thing)
        elif isinstance(thing, Tensor | np.ndarray):
            values = thing.detach().double().cpu().numpy() if isinstance(thing, Tensor) else thing
            yield f"{values.shape} {hashlib.sha256(values.tobytes()).hexdigest()}"
        elif isinstance(thing, set | frozenset):  # whose order changes from process to process
            yield from sorted(map(code_digest, thing))
        elif isinstance(thing, tuple) or id(thing) not in self._seen:
            self._seen[id(thing)] = thing
            yield type(thing).__name__
            for part in _parts(thing):
                yield from self.describe(part)


def _parts(thing: Any) -> list[Any]:
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, Mapping):
        return list(thing.items())
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, staticmethod | classmethod):
        return [thing.__func__]
    if isinstance(thing, property):
        return [thing.fget]
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, thing.co_consts]
    wrapped = [thing.__wrapped__] if "__wrapped__" in getattr(thing, "__dict__", ()) else []
    if isinstance(thing, FunctionType) and _is_users(thing.__globals__.get("__name__", "")):
        return _function_parts(thing)
    if isinstance(thing, type) and _is_users(thing.__module__):
        members = {k: v for k, v in vars(thing).items() if callable(v) or not k.startswith("__")}
        return [thing.__bases__, members]
    if isinstance(thing, ModuleType | type) or inspect.isroutine(thing):
        return [getattr(thing, "__name__", ""), *wrapped]
    # A logger or a progress bar is no part of an answer, and differs from run to run.
    if type(thing).__module__.partition(".")[0] in ("logging", "tqdm", "_io", "threading"):
        return []
    slots = [getattr(thing, name, None) for name in getattr(thing, "__slots__", ())]
    return [type(thing), getattr(thing, "__dict__", {}), slots, *wrapped]


def _function_parts(function: FunctionType) -> list[Any]:
    names = list(dict.fromkeys(_names(function.__code__)))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            used.append(cell.cell_contents)
    modules = [sys.modules[name] for name in names if name in sys.modules]  # imported inside it
    for value in [*used, *modules]:
        used += _members(value, names, ())
    return [function.__code__, function.__defaults__, function.__kwdefaults__, used]


def _members(module: object, names: list[str], above: tuple[object, ...]) -> list[Any]:
    """What `module.name` can reach in one of the user's modules."""
    if not isinstance(module, ModuleType) or module in above or not _is_users(module.__name__):
        return []
    members = [vars(module)[name] for name in names if name in vars(module)]
    return members + [x for member in members for x in _members(member, names, (*above, module))]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_users(module: str) -> bool:
    """A checkout's `trainers/` folder is inside ctpt, and users add files to it."""
    return str(module).partition(".")[0] not in _LIBRARIES or module.startswith("ctpt.trainers.")
