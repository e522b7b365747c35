"""A hash of what a user's method computes, which changes when its code or its constants do.

It follows the functions, classes and values that the method refers to. Comments, line numbers and
the rest of the user's file do not count, and well-known libraries count by name alone.
"""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial, partialmethod, singledispatchmethod
from pathlib import PurePath
from string.templatelib import Template
from types import CodeType, FunctionType, LazyImportType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctpt.files import json_digest

_LINE = "__firstlineno__"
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
    if isinstance(thing, partial | partialmethod):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, staticmethod | classmethod):
        return [thing.__func__]
    if isinstance(thing, property):
        return [thing.fget]
    if isinstance(thing, cached_property | singledispatchmethod):
        return [thing.func]
    if isinstance(thing, Template):
        return [thing.strings, thing.values]
    if isinstance(thing, CodeType):
        return _code_parts(thing)
    wrapped = [thing.__wrapped__] if "__wrapped__" in getattr(thing, "__dict__", ()) else []
    if isinstance(thing, FunctionType) and _is_users(thing.__globals__.get("__name__", "")):
        return _function_parts(thing)
    if isinstance(thing, type) and _is_users(thing.__module__):
        members = {k: v for k, v in vars(thing).items() if callable(v) or not k.startswith("__")}
        members.pop("__annotate_func__", None)  # Its closure holds the class's line number.
        return [thing.__bases__, members]
    if isinstance(thing, ModuleType | type) or inspect.isroutine(thing):
        return [getattr(thing, "__name__", ""), *wrapped]
    # A logger or a progress bar is no part of an answer, and differs from run to run.
    if type(thing).__module__.partition(".")[0] in ("logging", "tqdm", "_io", "threading"):
        return []
    slots = [getattr(thing, name, None) for name in getattr(thing, "__slots__", ())]
    return [type(thing), getattr(thing, "__dict__", {}), slots, *wrapped]


def _code_parts(code: CodeType) -> list[Any]:
    if _LINE not in code.co_names:
        return [code.co_code, code.co_names, code.co_consts]
    # The body of a class begins by storing its line number.
    steps = [(step.opname, step.argval) for step in dis.get_instructions(code)]
    return steps[[value for _, value in steps].index(_LINE) :]


def _function_parts(function: FunctionType) -> list[Any]:
    names = list(dict.fromkeys(_names(function.__code__)))
    used = list(_values(function.__globals__, names))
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
    members = list(_values(vars(module), names))
    return members + [x for member in members for x in _members(member, names, (*above, module))]


def _values(namespace: Mapping[str, Any], names: list[str]) -> Iterator[Any]:
    """Those of the names that it has, with any lazy imports carried out."""
    for name in names:
        with suppress(Exception):  # An import that fails may be one that the method never needs.
            if name not in namespace and "__path__" in namespace:
                # After `lazy import package.module`, only this access brings the module in.
                getattr(sys.modules[namespace["__name__"]], name)
            value = namespace[name]
            yield value.resolve() if isinstance(value, LazyImportType) else value


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_users(module: str) -> bool:
    """A checkout's `trainers/` folder is inside ctpt, and users add files to it."""
    return str(module).partition(".")[0] not in _LIBRARIES or module.startswith("ctpt.trainers.")
