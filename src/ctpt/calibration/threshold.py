"""The confidence above which answers reach an accuracy, and whether the labels can promise it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.distributions import Binomial

from ctpt.checks import number
from ctpt.errors import InputError

_RISK = 0.05  # of each test
_CANDIDATES = 200


@dataclass(frozen=True)
class Threshold:
    confidence: float  #: answer at or above this, and abstain below it
    share: float  #: of the labelled images, those that would be answered
    accuracy: float  #: that was asked for
    promised: bool  #: whether the labels show it; if not, `confidence` is only an estimate
    labels: int

    def __str__(self) -> str:
        rule = f"A threshold of {self.confidence:.4f} answers {self.share:.0%} of the images"
        asked = f"{100 * self.accuracy:g}%"
        if self.promised:
            return f"{rule}, with an accuracy of at least {asked} by the {self.labels:,} labels."
        needed = math.ceil(math.log(_RISK) / math.log(self.accuracy))
        return (
            f"{rule}, with an estimated accuracy of {asked}. The {self.labels:,} labels are too "
            f"few to promise it, or too often wrong: that takes {needed:,} answers above the "
            "threshold with no mistake, or more with some."
        )


def find_threshold(confidence: Tensor, correct: Tensor, accuracy: float) -> Threshold:
    """From the calibrated confidences [N] of labelled images, and whether each was right [N]."""
    if number("accuracy", accuracy, 0, 1) in (0, 1):
        raise InputError(f"accuracy must lie between 0 and 1, such as 0.95, got {accuracy}.")
    # Rounded down, so that the printed threshold keeps the image that sets it.
    levels = (confidence * 1e4).floor().div(1e4).unique()  # rising
    levels = levels[:: math.ceil(len(levels) / _CANDIDATES)]
    above = confidence >= levels[:, None]  # [levels, N]
    answered, mistakes = above.sum(1), (above & ~correct).sum(1)
    shown = _chance_of_so_few(mistakes, answered, 1 - accuracy) <= _RISK
    estimated = (above * confidence).sum(1) >= accuracy * answered
    fitting = (shown if shown.any() else estimated).nonzero()[:, 0]
    level = float(levels[fitting[0]]) if len(fitting) else accuracy
    share = float((confidence >= level).double().mean())
    return Threshold(level, share, accuracy, bool(shown.any()), len(confidence))


def _chance_of_so_few(mistakes: Tensor, answered: Tensor, rate: float) -> Tensor:
    """That no more mistakes are seen, if they happen at this rate."""
    counts = torch.arange(int(mistakes.max()) + 1, dtype=torch.float64)
    rates = torch.tensor(rate, dtype=torch.float64)
    chances = (
        Binomial(answered[:, None].double(), rates, validate_args=False).log_prob(counts).exp()
    )
    return chances.where(counts <= mistakes[:, None], 0).sum(1)
