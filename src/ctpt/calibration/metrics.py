"""Calibration errors, as fractions, of top-class confidences and whether each was right."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ctpt.checks import integer
from ctpt.errors import InputError

BINS = 20

Values = ArrayLike | Tensor


class Bins(NamedTuple):
    """Each bin's share of the images, and its means. An empty bin has zeros."""

    share: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray

    @property
    def gaps(self) -> np.ndarray:
        return np.abs(self.accuracy - self.confidence)


def ece(confidence: Values, correct: Values, bins: int = BINS) -> float:
    """Expected calibration error, as a fraction, over equal-width bins (low, high]."""
    table = equal_width_bins(confidence, correct, bins)
    return float(table.share @ table.gaps)


def mce(confidence: Values, correct: Values, bins: int = BINS) -> float:
    """Maximum calibration error: the largest gap among ECE's bins."""
    return float(equal_width_bins(confidence, correct, bins).gaps.max())


def adaptive_ece(confidence: Values, correct: Values, bins: int = BINS) -> float:
    """ECE over bins that hold equally many images. Equal confidences share a bin."""
    confidence, correct = _checked(confidence, correct, bins)
    tops = [part[-1] for part in np.array_split(np.sort(confidence), bins) if len(part)]
    table = _bins(confidence, correct, np.array(tops))
    return float(table.share @ table.gaps)


def equal_width_bins(confidence: Values, correct: Values, bins: int = BINS) -> Bins:
    confidence, correct = _checked(confidence, correct, bins)
    # In the confidences' own type, so that an fp32 0.05 counts as lying on the edge.
    return _bins(confidence, correct, (np.arange(1, bins + 1) / bins).astype(confidence.dtype))


def _bins(confidence: np.ndarray, correct: np.ndarray, tops: np.ndarray) -> Bins:
    index = np.searchsorted(tops, confidence, side="left")
    counts, *sums = (np.bincount(index, w, len(tops)) for w in (None, confidence, correct))
    return Bins(counts / len(index), *(total / np.maximum(counts, 1) for total in sums))


def _checked(confidence: Values, correct: Values, bins: int) -> tuple[np.ndarray, np.ndarray]:
    integer("bins", bins, 1)
    confidence, correct = _floats(confidence), _floats(correct)
    if confidence.ndim != 1 or confidence.shape != correct.shape or confidence.size == 0:
        raise InputError(
            "confidence and correct must each hold one value for every image, got shapes "
            f"{list(confidence.shape)} and {list(correct.shape)}."
        )
    if (outside := ~((confidence >= 0) & (confidence <= 1))).any():
        raise InputError(f"confidence must lie from 0 to 1, got {confidence[outside][0]}.")
    if (other := (correct != 0) & (correct != 1)).any():
        raise InputError(f"correct must hold only booleans, 0 or 1, got {correct[other][0]}.")
    return confidence, correct


def _floats(values: Any) -> np.ndarray:
    if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
        values = torch.cat([value.reshape(-1) for value in values])  # as a test loop collects them
    if isinstance(values, Tensor):
        values = values.detach().cpu().to(torch.promote_types(values.dtype, torch.float32))
    array = np.asarray(values)
    return array if array.dtype == np.float32 else array.astype(np.float64)
