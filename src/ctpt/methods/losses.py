"""The terms of the test-time loss. Leading dimensions are batch dimensions throughout."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt.errors import InputError


def atfd(text_features: Tensor) -> Tensor:
    """Average text feature dispersion: the mean distance of the classes from their centroid.

    Takes [C, D] or [..., C, D], normalises each row, and returns a differentiable scalar or
    [...], in at least fp32.
    """
    if text_features.ndim < 2:
        raise InputError(f"text_features must be [..., C, D], got {list(text_features.shape)}.")
    wide = text_features.to(torch.promote_types(text_features.dtype, torch.float32))
    unit = F.normalize(wide, dim=-1)
    return torch.linalg.vector_norm(unit - unit.mean(-2, keepdim=True), dim=-1).mean(-1)


def entropy(log_probs: Tensor) -> Tensor:
    """[..., C] -> [...]."""
    return -(log_probs.exp() * log_probs).sum(-1)


def log_mean_softmax(logits: Tensor) -> Tensor:
    """The logarithm of the views' mean prediction: [..., V, C] -> [..., C]."""
    return logits.log_softmax(-1).logsumexp(-2) - math.log(logits.shape[-2])


def marginal_entropy(logits: Tensor) -> Tensor:
    """The entropy of the views' mean prediction: [..., V, C] -> [...]."""
    return entropy(log_mean_softmax(logits))


def confident_views(logits: Tensor, keep: float) -> Tensor:
    """Indices of the share `keep` of views with the lowest entropy: [..., V, C] -> [..., K]."""
    count = max(1, int(logits.shape[-2] * keep))
    return entropy(logits.log_softmax(-1)).argsort(dim=-1, stable=True)[..., :count]


def negative_atfd(features: Tensor) -> Tensor:
    """C-TPT's regulariser. It maps unit features [..., C, D] to [...]."""
    return -atfd(features)
