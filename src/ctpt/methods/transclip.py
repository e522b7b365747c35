"""TransCLIP (Zanella et al., 2024): a Gaussian mixture over the set, tied to the prompt."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt import Evidence, Method
from ctpt.methods.transduction import Gaussians, recall, scatter, transduce

SEEDS = 8  # the most confident images of a class, which give its first mean


def transclip(evidence: Evidence) -> Tensor:
    features = evidence.views[:, 0]  # [N, D]
    count, dimension = features.shape
    squares = features.square().sum(0)

    def update(assignments: Tensor) -> Gaussians:
        mass, sums = assignments.sum(0)[:, None], assignments.T @ features  # [C, 1], [C, D]
        means = F.normalize(sums, dim=1, eps=1e-18)
        spread = squares + scatter(means, mass, sums, torch.zeros_like(squares)).sum(0)
        return Gaussians(means, spread[None] / count)

    variances = features.new_full((1, dimension), 1 / dimension)
    return transduce(evidence, Gaussians(_first_means(evidence), variances), update)


def _first_means(evidence: Evidence) -> Tensor:
    features, log_probs = evidence.views[:, 0], evidence.tuned[:, 0].log_softmax(1)
    top, seeds = log_probs.T.topk(min(SEEDS, len(features)))  # [C, SEEDS]
    # The softmax rescales the probabilities, which may all underflow for an absent class.
    return F.normalize((top.softmax(1)[..., None] * features[seeds]).sum(1), dim=1)


TRANSCLIP = Method(readout=transclip, recall=recall, scope="set", tunes="never", reads_views=False)
