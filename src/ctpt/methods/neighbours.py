"""Nearest neighbours, and sums over them, without an N x N matrix."""

import torch
import torch.nn.functional as F
from torch import Tensor

_BLOCK = 2**22  # similarities held at once: 16 MB


def nearest(queries: Tensor, keys: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest dot products of each query with the keys, in falling order, and their indices.

    [N, D] and [M, D] -> two of [N, K], where K is `count`, or M if that is less.
    """
    blocks = queries.split(max(1, _BLOCK // len(keys)))
    found = [(block @ keys.T).topk(min(count, len(keys))) for block in blocks]
    return torch.cat([top.values for top in found]), torch.cat([top.indices for top in found])


def neighbour_sum(values: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Weighted sums of rows of `values` [M, C], chosen by `indices` [N, K]: [N, C]."""
    return F.embedding_bag(indices, values, per_sample_weights=weights, mode="sum")
