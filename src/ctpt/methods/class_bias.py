"""Telling a prompt's bias towards some classes from classes that really differ in size."""

import torch
from torch import Tensor

PSEUDO_COUNT = 0.3  # keeps the logarithm of an empty class's size finite
DAMPING = 0.1


def imbalance(probs: Tensor) -> Tensor:
    """log(C x the chance that two images share a class), from [N, C].

    It is 0 for classes of one size, and log(10) if a tenth of them are present. Only pairs of
    different images count, so a small sample of a balanced set still reads as balanced.
    """
    count, classes = probs.shape
    pairs = probs.sum(0).square().sum() - probs.square().sum()
    return (classes * (pairs + 1) / (count * (count - 1) + classes)).clamp(min=1).log()


def bias_step(probs: Tensor, bias: Tensor, penalty: Tensor) -> Tensor:
    """A damped Newton step on Σ log(class size / mean size)² + penalty · bias²: -> [C].

    The size of a class whose images are certain does not respond to its bias. Such a class is
    taken to be truly large or small, and is left alone.
    """
    count, classes = probs.shape
    sizes = probs.sum(0) + PSEUDO_COUNT
    excess = torch.log(sizes / (count / classes + PSEUDO_COUNT))
    response = (1 - probs.square().sum(0) / sizes).clamp(min=0) ** 1.5
    return bias - (response * excess + penalty * bias) / (response.square() + penalty + DAMPING)
