"""ZERO (Farina et al., 2024): no tuning, and the most confident views vote."""

import torch
from torch import Tensor

from ctpt import Evidence, Method
from ctpt.methods.losses import confident_views, log_mean_softmax


def vote(logits: Tensor, keep: float) -> Tensor:
    """[B, V, C] -> [B, C]. Among tied classes, the next view to choose one of them votes too.

    One more vote is split by the voters' mean softmax. It keeps every class above zero, and is too
    small to overturn a lead.
    """
    order, voters = confident_views(logits, keep=1), max(1, int(logits.shape[1] * keep))
    ballots = logits.argmax(-1).gather(1, order)  # [B, V], the most confident first
    ones = torch.ones_like(ballots, dtype=logits.dtype)
    votes = torch.zeros_like(logits[:, 0]).scatter_add(1, ballots[:, :voters], ones)
    leaders = votes == votes.amax(-1, keepdim=True)
    can_decide = leaders.gather(1, ballots[:, voters:]) & (leaders.sum(-1, keepdim=True) > 1)
    decides = can_decide & (can_decide.cumsum(1) == 1)
    votes.scatter_add_(1, ballots[:, voters:], decides.to(votes.dtype))
    confident = logits.take_along_dim(order[:, :voters, None], 1)
    return torch.logaddexp(votes.log(), log_mean_softmax(confident))


def zero(evidence: Evidence) -> Tensor:
    return vote(evidence.tuned, evidence.keep)


ZERO = Method(readout=zero, tunes="never", augmix=False, keep=0.3)
