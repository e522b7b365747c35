"""What every method answers with."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor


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


def from_log_probs(classes: Sequence[str], log_probs: Tensor, atfd: Tensor) -> list[Prediction]:
    """From [B, C] on the CPU, and [B]."""
    indices, confidences = log_probs.argmax(-1).tolist(), log_probs.amax(-1).exp().tolist()
    rows = zip(indices, confidences, atfd.tolist(), log_probs, strict=True)
    return [Prediction(classes[index], index, *rest) for index, *rest in rows]
