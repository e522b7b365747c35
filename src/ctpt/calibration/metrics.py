"""Calibration errors, as fractions, of top-class confidences and whether each was right."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ctpt.checks import integer
from ctpt.errors import InputError

BINS = 20

type Values = ArrayLike | Tensor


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
    confidence, correct = checked_answers(confidence, correct)
    parts = np.array_split(np.sort(confidence), integer("bins", bins, 1))
    tops = [part[-1] for part in parts if len(part)]
    table = _bins(confidence, correct, np.searchsorted(tops, confidence), len(tops))
    return float(table.share @ table.gaps)


def equal_width_bins(confidence: Values, correct: Values, bins: int = BINS) -> Bins:
    confidence, correct = checked_answers(confidence, correct)
    return _bins(confidence, correct, bin_of(confidence, bins), bins)


def bin_of(confidence: np.ndarray, bins: int) -> np.ndarray:
    """The place of each value among equal-width bins (low, high]."""
    # In the confidences' own type, so that an fp32 0.05 counts as lying on the edge.
    tops = (np.arange(1, integer("bins", bins, 1) + 1) / bins).astype(confidence.dtype)
    return np.searchsorted(tops, confidence)


def _bins(confidence: np.ndarray, correct: np.ndarray, index: np.ndarray, bins: int) -> Bins:
    counts, *sums = (np.bincount(index, w, bins) for w in (None, confidence, correct))
    return Bins(counts / len(index), *(total / np.maximum(counts, 1) for total in sums))


def checked_answers(confidence: Values, correct: Values) -> tuple[np.ndarray, np.ndarray]:
    confidence, correct = as_floats(confidence), as_floats(correct)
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


def as_floats(values: Any, rows: bool = False) -> np.ndarray:
    """A list of tensors, as a test loop collects them, is joined into one vector or into `rows`."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
        values = torch.vstack(values) if rows else torch.cat([x.reshape(-1) for x in values])
    if isinstance(values, Tensor):
        values = values.detach().cpu().to(torch.promote_types(values.dtype, torch.float32))
    array = np.asarray(values)
    return array if array.dtype == np.float32 else array.astype(np.float64)
