"""True labels, as names or as indices."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from ctpt.checks import choose, integer
from ctpt.errors import InputError
from ctpt.names import reading


def label_indices(labels: Iterable[Any], classes: Sequence[str]) -> Tensor:
    """[N]. Classes with one name tie, and the first of them is the answer, so it is the label."""
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise InputError(f"labels must be a list of names or indices, got {labels!r}.")
    first: dict[str, int] = {}
    places = [first.setdefault(reading(name), place) for place, name in enumerate(classes)]

    def index(label: Any) -> int:
        label = label.item() if getattr(label, "shape", None) == () else label
        if isinstance(label, str):
            name = label if reading(label) in first else choose("class", label, classes)
            return first[reading(name)]
        if not isinstance(label, numbers.Number):
            raise InputError(f"A label must be a class's name or its index, got {label!r:.60}.")
        return places[integer("A label's index", label, 0, len(classes) - 1)]

    return torch.tensor(list(map(index, labels)), dtype=torch.int64)
