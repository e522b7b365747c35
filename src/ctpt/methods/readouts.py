"""Read-outs: from the logits of an image's views to the logits of its answer."""

from typing import NamedTuple

import torch
from torch import Tensor

from ctpt.methods.losses import confident_views, entropy


class Evidence(NamedTuple):
    """What a read-out is given. View 0 is the centre crop."""

    tuned: Tensor  # logits [B, V, C] under each image's tuned prompt
    untuned: Tensor  # logits [B, V, C] under the initial prompt
    similarity: Tensor  # [B], the mean cosine between two classes under the initial prompt
    keep: float  # the share of views that count as confident


def sals(evidence: Evidence) -> Tensor:
    """Map the centre crop's logits affinely onto their range before tuning."""
    low, high = evidence.tuned[:, 0].aminmax(dim=-1, keepdim=True)
    target_low, target_high = evidence.untuned[:, 0].aminmax(dim=-1, keepdim=True)
    stretch = (target_high - target_low) / (high - low).clamp(min=1e-12)
    return (evidence.tuned[:, 0] - low) * stretch + target_low


def cots(evidence: Evidence) -> Tensor:
    """The centre crop, at the temperature that gives the confident views their old confidence."""
    _, temperature = _cots(evidence)
    return evidence.tuned[:, 0] / temperature[:, 0]


def ecots(evidence: Evidence) -> Tensor:
    """CoTS, mixed with the confident views. The more alike the classes, the less those count."""
    confident, temperature = _cots(evidence)
    centre = (evidence.tuned[:, 0] / temperature[:, 0]).log_softmax(-1)
    share = evidence.similarity.clamp(0, 1)[:, None]
    return torch.logaddexp(
        share.log() + centre, (1 - share).log() + _log_mean_softmax(confident / temperature)
    )


def zero(evidence: Evidence) -> Tensor:
    """The confident views vote, and the next view to choose among tied classes votes too.

    One more vote is split by the voters' mean softmax. It keeps every class above zero, and is too
    small to overturn a lead.
    """
    logits, (_, views, classes) = evidence.tuned, evidence.tuned.shape
    order = entropy(logits.log_softmax(-1)).argsort(dim=-1, stable=True)
    logits, voters = logits.take_along_dim(order[..., None], 1), max(1, int(views * evidence.keep))
    ballots = logits.argmax(-1, keepdim=True) == torch.arange(
        classes, device=logits.device
    )  # [B, V, C]
    votes = ballots[:, :voters].sum(1)
    leaders = votes == votes.amax(-1, keepdim=True)
    later = ballots[:, voters:] * leaders[:, None]
    is_first = later.sum(-1, keepdim=True).cumsum(1) == 1
    votes += (later * is_first).sum(1) * (leaders.sum(-1, keepdim=True) > 1)
    return torch.logaddexp(votes.log(), _log_mean_softmax(logits[:, :voters]))


def _log_mean_softmax(logits: Tensor) -> Tensor:
    return logits.log_softmax(-1).logsumexp(1).log_softmax(-1)


def _cots(evidence: Evidence) -> tuple[Tensor, Tensor]:
    """The tuned logits of the confident random views [B, K, C], and the temperature [B, 1, 1]."""
    views = evidence.tuned.shape[1]
    first = min(1, views - 1)  # a lone centre crop stands in for the random views
    order = first + confident_views(evidence.tuned[:, first:], keep=1)
    kept = order[:, : max(1, int(views * evidence.keep)), None]
    tuned = evidence.tuned.take_along_dim(kept, 1)
    target = evidence.untuned.take_along_dim(kept, 1).softmax(-1).amax(-1)
    log_temperature = tuned.new_zeros(len(tuned), 1, 1).requires_grad_()
    optimiser = torch.optim.Adam([log_temperature], lr=0.1)
    with torch.enable_grad():
        for _ in range(50):
            optimiser.zero_grad()
            confidence = (tuned / log_temperature.exp()).softmax(-1).amax(-1)
            (confidence - target).square().mean(-1).sum().backward()
            optimiser.step()
    return tuned, log_temperature.detach().exp()
