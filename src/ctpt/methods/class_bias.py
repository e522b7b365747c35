"""Telling a prompt's bias towards some classes from classes that really differ in size."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

PSEUDO_COUNT = 0.3  # keeps the logarithm of an empty class's size finite
DAMPING = 0.1


class Tally(NamedTuple):
    images: int
    sizes: Tensor  # [C], the sums of the probabilities
    squares: Tensor  # [C], of their squares


def tally(logits: Iterable[Tensor]) -> Tally:
    """From blocks [B, C]."""
    probs = (block.softmax(1) for block in logits)
    counts, sizes, squares = zip(
        *((len(x), x.sum(0), x.square().sum(0)) for x in probs), strict=True
    )
    return Tally(sum(counts), torch.stack(sizes).sum(0), torch.stack(squares).sum(0))


def imbalance(seen: Tally) -> Tensor:
    """log(C x the chance that two images share a class).

    It is 0 for classes of one size, and log(10) if a tenth of them are present. Only pairs of
    different images count, so a small sample of a balanced set still reads as balanced.
    """
    count, classes = seen.images, len(seen.sizes)
    pairs = seen.sizes.square().sum() - seen.squares.sum()
    return (classes * (pairs + 1) / (count * (count - 1) + classes)).clamp(min=1).log()


def bias_step(seen: Tally, bias: Tensor, penalty: Tensor) -> Tensor:
    """A damped Newton step on Σ log(class size / mean size)² + penalty · bias²: -> [C].

    The size of a class whose images are certain does not respond to its bias. Such a class is
    taken to be truly large or small, and is left alone.
    """
    count, classes = seen.images, len(seen.sizes)
    sizes = seen.sizes + PSEUDO_COUNT
    excess = torch.log(sizes / (count / classes + PSEUDO_COUNT))
    response = (1 - seen.squares / sizes).clamp(min=0) ** 1.5
    return bias - (response * excess + penalty * bias) / (response.square() + penalty + DAMPING)
