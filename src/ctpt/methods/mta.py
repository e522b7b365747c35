"""MTA (Zanella and Ben Ayed, 2024): no tuning, and the answer is that of the views' mode."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt import Evidence, Method

ROUNDS = 5
NEIGHBOURS = 0.3  # the share of the other views that sets a view's bandwidth


def mode_of_the_views(evidence: Evidence) -> Tensor:
    """Mean shift from the centre crop, in turn with a score of how far each view is an inlier."""
    views, (_, count, _) = evidence.views, evidence.views.shape
    if count == 1:
        return evidence.tuned[:, 0]
    distances = (2 - 2 * views @ views.mT).clamp(min=0)  # squared, [B, V, V]
    nearest = distances.topk(1 + max(1, int(NEIGHBOURS * (count - 1))), largest=False).values
    width = nearest[..., 1:].mean(-1).clamp(min=1e-12)  # identical views would give zero
    probabilities = evidence.tuned.softmax(-1)
    affinity = evidence.options["lambda_q"] * probabilities @ probabilities.mT

    def log_density(mode: Tensor) -> Tensor:
        return -(views - mode).square().sum(-1) / width

    mode, scores = views[:, :1], torch.zeros_like(width)
    for _ in range(ROUNDS):
        density = log_density(mode).exp()
        for _ in range(ROUNDS):
            support = torch.linalg.vecdot(affinity, scores.softmax(-1)[:, None])
            scores = (density + support) / evidence.options["lambda_y"]
        for _ in range(ROUNDS):
            mode = F.normalize((scores + log_density(mode)).softmax(-1)[:, None] @ views, dim=-1)
    return evidence.logits(mode)[:, 0]


MTA = Method(
    readout=mode_of_the_views,
    tunes="never",
    augmix=False,
    options={"lambda_y": 0.2, "lambda_q": 4.0},
)
