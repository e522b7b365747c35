"""How much of an accuracy or an ECE is chance. All values are fractions."""

import math
from statistics import NormalDist

import numpy as np

from ctpt.calibration.metrics import BINS, Values, bin_of, checked_answers, ece

RESAMPLES = 1000


def accuracy_interval(accuracy: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval, for an accuracy on `count` images."""
    share = NormalDist().inv_cdf(0.975) ** 2 / count
    reach = math.sqrt(share * accuracy * (1 - accuracy) + share**2 / 4)
    low, high = ((accuracy + share / 2 + side) / (1 + share) for side in (-reach, reach))
    return max(0, low), min(1, high)


def ece_interval(
    confidence: Values, correct: Values, seed: int = 0, bins: int = BINS
) -> tuple[float, float]:
    """A 95% bootstrap interval for the ECE of a test set of this size.

    Resampling adds noise, and noise raises ECE, so the percentiles are moved down by that bias.
    """
    measured = ece(confidence, correct, bins)
    confidence, correct = np.asarray(confidence), np.asarray(correct, np.float64)
    order = np.lexsort((correct, confidence))
    places, gaps = _sorted_bins(confidence, bins), (correct - confidence)[order]
    rng = np.random.default_rng(seed)
    draws = (rng.integers(len(gaps), size=len(gaps)) for _ in range(RESAMPLES))
    errors = np.array([_ece(places[drawn], gaps[drawn]) for drawn in draws])
    low, high = (np.quantile(errors, [0.025, 0.975]) - errors.mean() + measured).clip(0, 1)
    return float(low), float(high)


def ece_floor(confidence: Values, seed: int = 0, bins: int = BINS) -> float:
    """The mean ECE of a perfectly calibrated model that answers with these confidences."""
    places, chances = _sorted_bins(confidence, bins), np.sort(np.asarray(confidence, np.float64))
    rng = np.random.default_rng(seed)
    outcomes = (rng.random(len(chances)) < chances for _ in range(RESAMPLES))
    return float(np.mean([_ece(places, correct - chances) for correct in outcomes]))


def _sorted_bins(confidence: Values, bins: int) -> np.ndarray:
    """The bin of each confidence, in rising order. Binning once makes resampling cheap."""
    checked, _ = checked_answers(confidence, np.zeros(len(np.asarray(confidence))))
    return bin_of(np.sort(checked), bins)


def _ece(bins: np.ndarray, gaps: np.ndarray) -> float:
    return float(np.abs(np.bincount(bins, gaps)).sum() / len(gaps))
