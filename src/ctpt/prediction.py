"""What every method answers with."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from ctpt.errors import InputError
from ctpt.names.ids import WORDNET_ID
from ctpt.notes import note

MAX_CLASSES = 100_000


@dataclass(frozen=True, eq=False)
class Prediction:
    """The answer for one image."""

    label: str  #: the name of the most probable class
    index: int  #: its place in the class list
    confidence: float  #: its probability
    atfd: float = field(repr=False)  #: dispersion of the class features that gave the answer
    log_probs: Tensor = field(repr=False)  #: [C], fp32, on the CPU

    @property
    def probabilities(self) -> Tensor:
        """[C], in the order of the class list."""
        return self.log_probs.exp()


def class_list(classes: Iterable[str]) -> list[str]:
    """The names that predictions may have, checked."""
    if isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable):
        raise InputError(f"classes must be a list of names, got {classes!r}.")
    names = _in_order(classes) if isinstance(classes, Mapping) else list(classes)
    for index, name in enumerate(names):
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"Class {index} must be a name, got {name!r}.")
    if len(names) < 2:
        raise InputError(f"At least two classes are needed, got {names}.")
    if len(names) > MAX_CLASSES:
        raise InputError(f"At most {MAX_CLASSES:,} classes are supported, got {len(names):,}.")
    if coded := next(filter(WORDNET_ID.match, names), None):
        note(f"The class {coded!r} has a WordNet id, which goes into the prompt as it is.")
    return names


def _in_order(classes: Mapping[Any, Any]) -> list[Any]:
    """The names of a label map, either way round. Any other mapping stands for its keys."""
    for pairs in (list(classes.items()), [(value, key) for key, value in classes.items()]):
        if all(str(i).isdecimal() and isinstance(name, str) for i, name in pairs):
            return [name for _, name in sorted(pairs, key=lambda pair: int(pair[0]))]
    return list(classes)


def from_log_probs(classes: Sequence[str], log_probs: Tensor, atfd: Tensor) -> list[Prediction]:
    """From [B, C] on the CPU, and [B]."""
    indices, confidences = log_probs.argmax(-1).tolist(), log_probs.amax(-1).exp().tolist()
    rows = zip(indices, confidences, atfd.tolist(), log_probs, strict=True)
    return [Prediction(classes[index], index, *rest) for index, *rest in rows]
