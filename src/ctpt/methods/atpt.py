"""A-TPT (Ahamed et al., 2025): TPT that widens the angle between neighbouring classes."""

import torch
from torch import Tensor

from ctpt import Method
from ctpt.model.classes import similarities

_ROWS_AT_ONCE = 1024  # a [C, C] matrix might not fit in memory


def negative_angle(features: Tensor) -> Tensor:
    """Minus the mean angle from each class to its nearest other class."""
    starts = range(0, features.shape[1], _ROWS_AT_ONCE)
    nearest = torch.cat([_nearest(features.detach(), start) for start in starts], dim=1)
    cosines = torch.linalg.vecdot(features, features.take_along_dim(nearest[..., None], dim=1))
    return -cosines.clamp(-0.99999, 0.99999).arccos().mean(-1)


def _nearest(features: Tensor, start: int) -> Tensor:
    cosines = similarities(features[:, start : start + _ROWS_AT_ONCE], features)  # [B, rows, C]
    cosines.diagonal(start, 1, 2).fill_(-2)
    return cosines.argmax(-1)


ATPT = Method(negative_angle, lam=80, lam_shifted=10)
