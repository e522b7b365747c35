"""What every method answers with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from ctpt.errors import InputError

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
    names = list(classes)
    for index, name in enumerate(names):
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"Class {index} must be a name, got {name!r}.")
    if len(names) < 2:
        raise InputError(f"At least two classes are needed, got {names}.")
    if len(names) > MAX_CLASSES:
        raise InputError(f"At most {MAX_CLASSES:,} classes are supported, got {len(names):,}.")
    return names


def from_log_probs(classes: Sequence[str], log_probs: Tensor, atfd: Tensor) -> list[Prediction]:
    """From [B, C] on the CPU, and [B]."""
    indices, confidences = log_probs.argmax(-1).tolist(), log_probs.amax(-1).exp().tolist()
    rows = zip(indices, confidences, atfd.tolist(), log_probs, strict=True)
    return [Prediction(classes[index], index, *rest) for index, *rest in rows]
