"""Temperature scaling (Guo et al., 2017)."""

import math

import numpy as np
import torch

from ctpt.errors import InputError

LOWEST, HIGHEST = 0.01, 100.0
_ROWS_AT_ONCE = 1024


def fit_temperature(log_probs: np.ndarray, labels: np.ndarray) -> float:
    """The temperature with the least negative log-likelihood, for [N, C] and labels [N].

    That loss is convex in the inverse temperature, so its slope changes sign once.
    """
    low, high = LOWEST, HIGHEST
    if _slope(log_probs, labels, low) <= 0:
        raise InputError("No temperature fits: the answers hold next to no mistakes. Use more.")
    if _slope(log_probs, labels, high) >= 0:
        raise InputError("No temperature fits: the answers are no better than chance.")
    while high / low > 1 + 1e-6:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if _slope(log_probs, labels, middle) > 0 else (low, middle)
    return math.sqrt(low * high)


def rescale(log_probs: np.ndarray, temperature: float) -> np.ndarray:
    """[..., C] at another temperature, in fp64. The order of the classes does not change."""
    return torch.from_numpy(np.asarray(log_probs, np.float64) / temperature).log_softmax(-1).numpy()


def _slope(log_probs: np.ndarray, labels: np.ndarray, temperature: float) -> float:
    """Of the summed loss, with respect to the inverse temperature."""
    total = 0.0
    for start in range(0, len(labels), _ROWS_AT_ONCE):
        rows = np.asarray(log_probs[start : start + _ROWS_AT_ONCE], np.float64)
        true_class = rows[np.arange(len(rows)), labels[start : start + _ROWS_AT_ONCE]]
        total += (np.exp(rescale(rows, temperature)) * (rows - true_class[:, None])).sum()
    return total
