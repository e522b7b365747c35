"""Checks of users' values, with messages that name the value and what is allowed."""

import difflib
import math
import numbers
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from ctpt.errors import InputError


def spelling(name: object) -> str:
    """What is left of a name without case and punctuation: `ViT-B/16` is `vit_b16`."""
    return re.sub(r"[\W_]", "", str(name).lower())


def choose(kind: str, name: object, choices: Iterable[str]) -> str:
    """The choice that `name` spells, or an error that offers the nearest one."""
    known = {spelling(choice): choice for choice in choices}
    if spelling(name) in known:
        return known[spelling(name)]
    near = difflib.get_close_matches(spelling(name), known, n=1)
    hint = f" Did you mean {known[near[0]]!r}?" if near else ""
    raise InputError(f"Unknown {kind} {name!r}.{hint} Choices: {', '.join(known.values())}.")


def from_keywords[T](kind: type[T], given: Mapping[str, Any]) -> T:
    """The dataclass `kind`, or an error that offers the nearest of its fields."""
    known = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return kind(**{choose("option", key, known): value for key, value in given.items()})


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a finite float within [low, high]."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    result = float(value) if real else math.nan  # type: ignore[arg-type]
    if not (math.isfinite(result) and low <= result <= high):
        raise InputError(f"{name} must be a number{_span(low, high)}, got {value!r}.")
    return result


def integer(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> int:
    """`value` as an int within [low, high]."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (whole and low <= value <= high):  # type: ignore[operator]
        raise InputError(f"{name} must be a whole number{_span(low, high)}, got {value!r}.")
    return int(value)  # type: ignore[call-overload]


def switch(name: str, value: object) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def like(name: str, value: object, example: object) -> object:
    """`value`, if it is of the kind that `example` is."""
    if isinstance(example, bool):
        return switch(name, value)
    if isinstance(example, int):
        return integer(name, value)
    return number(name, value) if isinstance(example, float) else value


def _span(low: float, high: float) -> str:
    if low == -math.inf:
        return ""
    return f" of at least {low}" if high == math.inf else f" from {low} to {high:,}"


def check_format(source: object, found: object, known: int) -> None:
    """Refuse a stored file whose format version is missing, or newer than `known`."""
    if not isinstance(found, int):
        raise InputError(f"{source} was not written by ctpt: it has no format version.")
    if found > known:
        raise InputError(f"{source} has format {found}; this ctpt reads up to {known}. Upgrade it.")
