"""O-TPT (Sharifdeen et al., 2025): TPT that pushes the class features towards orthogonality."""

import torch
from torch import Tensor

from ctpt import Method


def orthogonality(features: Tensor) -> Tensor:
    """As its code has it: the mean length of the similarity matrix's rows, less one."""
    classes, dimension = features.shape[-2:]
    if classes <= dimension:
        return torch.linalg.vector_norm(features @ features.mT, dim=-1).mean(-1) - 1
    # The same lengths from a [D, D] matrix, where a [C, C] one might not fit in memory.
    return torch.linalg.vecdot(features @ (features.mT @ features), features).sqrt().mean(-1) - 1


OTPT = Method(orthogonality, lam=18, lam_shifted=2)
