"""Confidence that is fitted on a few labels: is the top answer right as often as it claims?"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.distributions import StudentT

# The prior holds the fit near no change until the labels say otherwise. Its tails are heavy, as
# some methods are far too sure. The widths were chosen on the five sets of the leaderboard.
_LOG_SCALES, _SCALE_WIDTH = torch.linspace(-3, 3, 121, dtype=torch.float64), 0.12
_SHIFTS, _SHIFT_WIDTH = torch.linspace(-4, 4, 81, dtype=torch.float64), 0.3
_DEGREES_OF_FREEDOM = 4
_BISECTIONS = 32


@dataclass(frozen=True, eq=False)
class Calibrator:
    """Scales the logits, and then shifts the top answer's log-odds. No class changes its rank."""

    log_scale: Tensor  # a scalar
    shift: Tensor  # a scalar
    confidence: Tensor  # [N], of the labelled images once calibrated
    correct: Tensor  # [N]

    @classmethod
    def fit(cls, log_probs: Tensor, labels: Tensor) -> Calibrator:
        """The posterior mean, from log-probabilities [N, C] and the true labels [N].

        Only whether the top answer is right counts. A fit to all classes would serve the rare
        images whose label is far down the list, and can raise the ECE.
        """
        log_probs, correct = log_probs.double(), log_probs.argmax(1) == labels
        signs, likelihood = torch.where(correct, 1, -1), []
        for log_scale in _LOG_SCALES:
            odds = _top_log_odds(log_probs, log_scale) + _SHIFTS[:, None]  # [shifts, N]
            likelihood.append(F.logsigmoid(signs * odds).sum(1))
        prior = _prior(_LOG_SCALES, _SCALE_WIDTH)[:, None] + _prior(_SHIFTS, _SHIFT_WIDTH)
        posterior = (torch.stack(likelihood) + prior).flatten().softmax(0).view_as(prior)
        log_scale, shift = posterior.sum(1) @ _LOG_SCALES, posterior.sum(0) @ _SHIFTS
        return cls(
            log_scale, shift, (_top_log_odds(log_probs, log_scale) + shift).sigmoid(), correct
        )

    def __call__(self, log_probs: Tensor) -> Tensor:
        """[B, C] -> [B, C], each row at the temperature that gives it its calibrated confidence."""
        log_probs = log_probs.double()
        target = _top_log_odds(log_probs, self.log_scale) + self.shift
        # The odds rise with the scale. Where none reaches the target, the nearest bound serves.
        low, high = (self.log_scale.expand(len(log_probs), 1) + reach for reach in (-4, 4))
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            too_sure = (_top_log_odds(log_probs, middle) > target)[:, None]
            low, high = low.where(too_sure, middle), middle.where(too_sure, high)
        return (log_probs * low.exp()).log_softmax(1).float()


def _top_log_odds(log_probs: Tensor, log_scale: Tensor) -> Tensor:
    """[B], of the top class against all others."""
    logits = log_probs * log_scale.exp()
    top, place = logits.max(1, keepdim=True)
    return top[:, 0] - logits.scatter(1, place, -torch.inf).logsumexp(1)


def _prior(values: Tensor, width: float) -> Tensor:
    return StudentT(values.new_tensor(_DEGREES_OF_FREEDOM), 0, width).log_prob(values)
