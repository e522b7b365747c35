"""R-TPT (Sheng et al., 2025): tune on each view's entropy, and trust views with near neighbours."""

import torch
from torch import Tensor

from ctpt import Evidence, Method
from ctpt.benchmarks import IMAGENETS
from ctpt.methods.losses import entropy

NEIGHBOURS = 20
TEMPERATURE = 0.01


def mean_entropy(evidence: Evidence) -> Tensor:
    return entropy(evidence.tuned.log_softmax(-1)).mean(-1)


def reliable_views(evidence: Evidence) -> Tensor:
    """The mean of the views' logits, weighted by how close each is to its nearest other views."""
    views, count = evidence.views, evidence.views.shape[1]
    if count == 1:
        return evidence.tuned[:, 0]
    cosines = views @ views.mT  # [B, V, V]
    cosines.diagonal(dim1=1, dim2=2).fill_(-torch.inf)
    reliability = cosines.topk(min(NEIGHBOURS, count - 1)).values.mean(-1)
    return ((reliability / TEMPERATURE).softmax(-1)[..., None] * evidence.tuned).sum(1)


RTPT = Method(
    loss=mean_entropy,
    readout=reliable_views,
    by_dataset={name: {"augmix": False} for name in IMAGENETS},
)
