"""OGA (Fuchs et al., 2025): Gaussian classes, fitted to the most confident images of a stream."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt import Evidence, Method
from ctpt.methods.losses import entropy
from ctpt.methods.slots import claim_slot

SLOTS = 8
GAUSSIAN_WEIGHT = 0.05
MIN_VARIANCE = 1e-8  # Below this total, the stored images are copies and give no covariance.


def oga(evidence: Evidence) -> Tensor:
    """Store a batch, refit if that changed the memory, and then answer the batch."""
    state, text = evidence.state, F.normalize(evidence.classes[0], dim=1)
    if not state:
        state.update(_empty_memory(text))
    if _store(state, evidence.views[:, 0], evidence.tuned[:, 0].log_softmax(1)):
        _refit(state, text)
    return recall(evidence)


def recall(evidence: Evidence) -> Tensor:
    scores = F.linear(evidence.views[:, 0], evidence.state["weights"], evidence.state["bias"])
    return evidence.tuned[:, 0] + GAUSSIAN_WEIGHT * scores


def _empty_memory(text: Tensor) -> dict[str, Tensor]:
    classes, dimension = text.shape
    return {
        "features": text.new_zeros(classes, SLOTS, dimension),
        "entropy": text.new_full((classes, SLOTS), math.log(classes)),
        "filled": text.new_zeros(classes, SLOTS, dtype=torch.bool),
        **_linear_scores(text, dimension * text),
    }


def _store(state: dict[str, Tensor], features: Tensor, log_probs: Tensor) -> bool:
    """Whether any image took a slot."""
    changed = False
    labels, entropies = log_probs.argmax(1).tolist(), entropy(log_probs).tolist()
    for feature, label, nats in zip(features, labels, entropies, strict=True):
        if (slot := claim_slot(state["entropy"][label], nats)) is not None:
            state["features"][label, slot] = feature
            state["filled"][label, slot] = changed = True
    return changed


def _refit(state: dict[str, Tensor], text: Tensor) -> None:
    filled = state["filled"]
    counts = filled.sum(1, keepdim=True)  # [C, 1]
    # As in the authors' code, empty slots count as zeros, which shrinks a part-filled class's mean.
    means = torch.where(counts >= 2, state["features"].mean(1), text)
    residuals = state["features"][filled] - means[filled.nonzero()[:, 0]]  # [n, D]
    residuals -= residuals.mean(0)
    if counts.max() >= 3 and residuals.square().sum(1).mean() > MIN_VARIANCE:
        state.update(_linear_scores(means, _times_precision(means, residuals)))
    else:
        state.update(_linear_scores(means, text.shape[1] * means))


def _times_precision(means: Tensor, residuals: Tensor) -> Tensor:
    """[C, D] times the inverse covariance of `residuals` [n, D], with a ridge up to n = 4 D."""
    count, dimension = residuals.shape
    scatter = residuals.T @ residuals
    if count > 4 * dimension:
        return means @ torch.linalg.pinv(scatter / (count - 1), hermitian=True)
    scatter.diagonal().add_(scatter.trace() / (count - 1))
    return dimension * torch.cholesky_solve(means.T, torch.linalg.cholesky(scatter)).T


def _linear_scores(means: Tensor, weights: Tensor) -> dict[str, Tensor]:
    """With one covariance, log-densities differ between classes only by a linear function."""
    return {"weights": weights.contiguous(), "bias": -(weights * means).sum(1) / 2}


OGA = Method(readout=oga, recall=recall, scope="stream", batch=32, tunes="never", reads_views=False)
