"""Paired tests of two methods that answered the same images.

The image is the unit of chance. A method may have several runs, one for each seed, and an image's
answers in all of them are resampled together, so that more seeds do not pass for more images.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ctpt.calibration.metrics import BINS, bin_of

RESAMPLES = 9999
_VALUES_AT_ONCE = 1 << 23


class Outcomes(NamedTuple):
    """One run's answers, each [N]."""

    images: np.ndarray  # numbered from 0, alike in all the runs that are compared
    confidence: np.ndarray
    correct: np.ndarray


class Difference(NamedTuple):
    """One method's mean over its runs minus the other's, as a fraction."""

    observed: float
    by_chance: np.ndarray  # [RESAMPLES], if neither were better

    @property
    def p(self) -> float:
        """Two-sided. The margin keeps rounding from breaking a tie."""
        as_large = np.abs(self.by_chance) >= abs(self.observed) - 1e-12
        return float((1 + as_large.sum()) / (1 + len(as_large)))


def mean_difference(parts: Sequence[Difference]) -> Difference:
    """Over data sets, each of which was resampled with a seed of its own."""
    observed, by_chance = zip(*parts, strict=True)
    return Difference(float(np.mean(observed)), np.mean(by_chance, axis=0))


def accuracy_difference(a: Sequence[Outcomes], b: Sequence[Outcomes], seed: int = 0) -> Difference:
    """Swaps the methods at random for each image. With one run each, it is McNemar's exact test."""
    count, rng = _image_count([*a, *b]), np.random.default_rng(seed)
    hits = [
        np.mean([np.bincount(x.images, x.correct, count) / len(x.images) for x in runs], axis=0)
        for runs in (a, b)
    ]
    gains = (hits[0] - hits[1])[hits[0] != hits[1]]
    by_chance = _resampled(lambda size: rng.choice([-1.0, 1.0], (size, len(gains))), gains)
    return Difference(float(gains.sum()), by_chance)


def ece_difference(
    a: Sequence[Outcomes], b: Sequence[Outcomes], seed: int = 0, bins: int = BINS
) -> Difference:
    """A paired bootstrap. Swapping would not do: over- and under-confidence can give one ECE."""
    count, rng = _image_count([*a, *b]), np.random.default_rng(seed)
    gaps = np.hstack([_gaps(run, count, bins) for run in (*a, *b)])  # [images, runs * bins]
    weights = np.repeat([1 / len(a)] * len(a) + [-1 / len(b)] * len(b), bins)

    def draw(size: int) -> np.ndarray:
        drawn = rng.integers(count, size=(size, count))
        return np.array([np.bincount(row, minlength=count) for row in drawn], np.float64)

    differences = np.abs(_resampled(draw, gaps)) @ weights
    return Difference(float(np.abs(gaps.sum(0)) @ weights), differences - differences.mean())


def _image_count(runs: Sequence[Outcomes]) -> int:
    return 1 + max(int(run.images.max()) for run in runs)


def _gaps(run: Outcomes, count: int, bins: int) -> np.ndarray:
    """[images, bins]: what each image adds to each bin's sum, whose absolute values make ECE."""
    places = run.images * bins + bin_of(run.confidence, bins)
    gaps = (run.correct - run.confidence) / len(run.images)
    return np.bincount(places, gaps, count * bins).reshape(count, bins)


def _resampled(draw: Callable[[int], np.ndarray], terms: np.ndarray) -> np.ndarray:
    """Sums of the images' `terms`, under each row of weights that `draw` gives."""
    step = max(1, _VALUES_AT_ONCE // max(1, len(terms)))
    sizes = (min(step, RESAMPLES - done) for done in range(0, RESAMPLES, step))
    return np.concatenate([draw(size) @ terms for size in sizes])
