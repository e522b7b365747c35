"""How much of an ECE is chance. Both functions take what `ece` takes, and return fractions."""

import numpy as np

from ctpt.calibration.metrics import BINS, Values, ece, equal_width_bins

RESAMPLES = 1000


def ece_interval(confidence: Values, correct: Values, seed: int = 0) -> tuple[float, float]:
    """A 95% bootstrap interval for the ECE of a test set of this size.

    Resampling adds noise, and noise raises ECE, so the percentiles are moved down by that bias.
    """
    measured = ece(confidence, correct)
    confidence, correct = np.asarray(confidence), np.asarray(correct, np.float64)
    order = np.lexsort((correct, confidence))
    bins, gaps = _sorted_bins(confidence), (correct - confidence)[order]
    rng = np.random.default_rng(seed)
    draws = (rng.integers(len(gaps), size=len(gaps)) for _ in range(RESAMPLES))
    errors = np.array([_ece(bins[drawn], gaps[drawn]) for drawn in draws])
    low, high = (np.quantile(errors, [0.025, 0.975]) - errors.mean() + measured).clip(0, 1)
    return float(low), float(high)


def ece_floor(confidence: Values, seed: int = 0) -> float:
    """The mean ECE of a perfectly calibrated model that answers with these confidences."""
    bins, chances = _sorted_bins(confidence), np.sort(np.asarray(confidence, np.float64))
    rng = np.random.default_rng(seed)
    outcomes = (rng.random(len(chances)) < chances for _ in range(RESAMPLES))
    return float(np.mean([_ece(bins, correct - chances) for correct in outcomes]))


def _sorted_bins(confidence: Values) -> np.ndarray:
    """The bin of each confidence, in rising order. Binning once makes resampling cheap."""
    count = len(np.asarray(confidence))
    shares = equal_width_bins(confidence, np.zeros(count)).share
    return np.repeat(np.arange(BINS), np.rint(shares * count).astype(int))


def _ece(bins: np.ndarray, gaps: np.ndarray) -> float:
    return float(np.abs(np.bincount(bins, gaps)).sum() / len(gaps))
