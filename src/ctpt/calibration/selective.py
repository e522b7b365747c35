"""Selective prediction: the error that is left when the least confident answers are withheld."""

from typing import NamedTuple

import numpy as np

from ctpt.calibration.metrics import Values, checked_answers


class Curve(NamedTuple):
    """A point for each distinct confidence, from the highest down. All are fractions."""

    threshold: np.ndarray
    coverage: np.ndarray  # the share of images that are at least this confident
    risk: np.ndarray  # the error among them


def risk_coverage(confidence: Values, correct: Values) -> Curve:
    """Equal confidences are answered together, so the order of the images plays no part."""
    confidence, correct = checked_answers(confidence, correct)
    negated, place, counts = np.unique(-confidence, return_inverse=True, return_counts=True)
    answered = counts.cumsum()
    errors = np.bincount(place, 1 - correct).cumsum()
    return Curve(-negated, answered / len(confidence), errors / answered)


def aurc(confidence: Values, correct: Values) -> float:
    """The area under the risk-coverage curve, as a fraction."""
    curve = risk_coverage(confidence, correct)
    return float(np.diff(curve.coverage, prepend=0) @ curve.risk)
