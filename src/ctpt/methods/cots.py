"""CoTS and E-CoTS: TPT at the temperature that gives the confident views their old confidence."""

import torch
from torch import Tensor

from ctpt import Evidence, Method
from ctpt.benchmarks import SHIFTS
from ctpt.methods.losses import confident_views, log_mean_softmax


def cots(evidence: Evidence) -> Tensor:
    _, temperature = _fit_temperature(evidence)
    return evidence.tuned[:, 0] / temperature[:, 0]


def ecots(evidence: Evidence) -> Tensor:
    """CoTS, mixed with the confident views. The more alike the classes, the less those count."""
    confident, temperature = _fit_temperature(evidence)
    centre = (evidence.tuned[:, 0] / temperature[:, 0]).log_softmax(-1)
    share = evidence.similarity.clamp(0, 1)[:, None]
    return torch.logaddexp(
        share.log() + centre, (1 - share).log() + log_mean_softmax(confident / temperature)
    )


def _fit_temperature(evidence: Evidence) -> tuple[Tensor, Tensor]:
    """The tuned logits of the confident random views [B, K, C], and the temperature [B, 1, 1]."""
    first = min(1, evidence.views.shape[1] - 1)  # a lone centre crop stands in for random views
    kept = first + confident_views(evidence.tuned[:, first:], evidence.keep)[..., None]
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


_PUBLISHED = {name: {"augmix": False} for name in SHIFTS}
COTS = Method(readout=cots, by_dataset=_PUBLISHED)
ECOTS = Method(readout=ecots, by_dataset=_PUBLISHED)
