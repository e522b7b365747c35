"""What TransCLIP and StatA share: Gaussian classes, a neighbour graph and the assignment sweep."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt import Evidence
from ctpt.methods.neighbours import nearest

NEIGHBOURS = 3
UPDATES = 10
SWEEPS = 5
GAUSSIAN_TEMPERATURE = 50
MIN_VARIANCE = 1e-8  # Copies of one image have no variance.


class Gaussians(NamedTuple):
    means: Tensor  # [C, D]
    variances: Tensor  # [C, D], or [1, D] if the classes share them

    def scores(self, features: Tensor) -> Tensor:
        """Tempered log-densities, up to a constant for each image: [N, D] -> [N, C]."""
        variances = self.variances.clamp(min=MIN_VARIANCE)
        weights = self.means / variances
        distances = (self.means * weights + variances.log()).sum(1) - 2 * (features @ weights.T)
        if len(variances) > 1:  # With shared variances this term is the same for all classes.
            distances += features.square() @ variances.reciprocal().T
        return distances / (-2 * GAUSSIAN_TEMPERATURE)


def transduce(
    evidence: Evidence, gaussians: Gaussians, update: Callable[[Tensor], Gaussians]
) -> Tensor:
    """Logits [N, C], from sweeps that alternate with `update`: assignments [N, C] -> Gaussians."""
    features, prior = evidence.views[:, 0], evidence.tuned[:, 0]
    propagate = _graph(features)
    assignments = prior.softmax(1)
    for step in range(UPDATES + 1):
        if step:
            gaussians = update(assignments)
        unary = prior + gaussians.scores(features)
        for _ in range(SWEEPS):
            logits = propagate(assignments).add_(unary)
            assignments = logits.softmax(1)
    evidence.state.update(gaussians._asdict())
    return logits


def recall(evidence: Evidence) -> Tensor:
    """The prompt's logits and the fitted Gaussians. A new image has no place in the graph."""
    gaussians = Gaussians(evidence.state["means"], evidence.state["variances"])
    return evidence.tuned[:, 0] + gaussians.scores(evidence.views[:, 0])


def scatter(means: Tensor, mass: Tensor, sums: Tensor, squares: Tensor) -> Tensor:
    """Weighted sums of (feature - mean)², from those of 1, the features and their squares."""
    return squares - 2 * means * sums + mass * means.square()


def _graph(features: Tensor) -> Callable[[Tensor], Tensor]:
    """The map z -> (W + Wᵀ) z / 6, where W holds each image's cosines to its neighbours."""
    cosines, indices = nearest(features, features, NEIGHBOURS + 1)
    cosines, indices = cosines[:, 1:], indices[:, 1:]  # The nearest is the image itself.
    images = torch.arange(len(features), device=features.device)
    tails, heads = images.repeat_interleave(indices.shape[1]), indices.flatten()
    rows, order = torch.cat([tails, heads]).sort(stable=True)
    columns = torch.cat([heads, tails])[order]
    weights = cosines.flatten().repeat(2)[order] / (2 * NEIGHBOURS)
    starts = torch.searchsorted(rows, images)
    return lambda z: F.embedding_bag(columns, z, starts, mode="sum", per_sample_weights=weights)
