"""Nested options and settings, by dotted key."""

from collections.abc import Collection, Mapping
from typing import Any


def flattened(
    node: Mapping[Any, Any], whole: Collection[str] = (), above: str = ""
) -> dict[str, Any]:
    """`{"a": {"b": 1}}` becomes `{"a.b": 1}`. A mapping under a key in `whole` stays one value."""
    flat: dict[str, Any] = {}
    for key, value in node.items():
        name = f"{above}{key}"
        opens = isinstance(value, Mapping) and name not in whole
        flat |= flattened(value, whole, f"{name}.") if opens else {name: value}
    return flat
