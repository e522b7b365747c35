"""Calibration of every class's probability, and not only of the top one."""

import numpy as np

from ctpt.calibration.metrics import BINS, bin_of
from ctpt.checks import integer

_VALUES_AT_ONCE = 1 << 22


def sce(log_probs: np.ndarray, labels: np.ndarray, bins: int = BINS) -> float:
    """Static calibration error, as a fraction: the mean over classes of each one's own ECE.

    It takes log-probabilities [N, C], which may be mapped from disk, and the true labels [N].
    """
    count, classes = log_probs.shape
    gaps = np.zeros(classes * integer("bins", bins, 1))
    rows = max(1, _VALUES_AT_ONCE // classes)
    for start in range(0, count, rows):
        chances = np.exp(np.asarray(log_probs[start : start + rows], np.float64)).clip(max=1)
        is_true = labels[start : start + rows, None] == np.arange(classes)  # [n, C]
        places = bin_of(chances, bins) + bins * np.arange(classes)
        gaps += np.bincount(places.ravel(), (is_true - chances).ravel(), len(gaps))
    return float(np.abs(gaps).sum() / (count * classes))
