"""Every metric of a test set, gathered a batch at a time in a few numbers an image."""

from array import array
from typing import Any

import numpy as np

from ctpt.calibration.metrics import adaptive_ece, ece, mce

CALIBRATION = ("ece", "adaptive_ece", "mce", "confidence_right", "confidence_wrong", "nll", "brier")
_NOT_PERCENT = ("nll", "brier", "atfd")
_ROWS_AT_ONCE = 1024


class Scores:
    def __init__(self) -> None:
        self._labels, self._predictions, self._confidence = array("q"), array("q"), array("d")
        self._nll = self._brier = 0.0

    def __len__(self) -> int:
        return len(self._labels)

    def add(self, log_probs: np.ndarray, labels: Any) -> None:
        """Log-probabilities [N, C] and their true labels [N]."""
        for start in range(0, len(labels), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            rows, truth = np.asarray(log_probs[part], np.float64), np.asarray(labels[part])
            probabilities, true_class = np.exp(rows), rows[np.arange(len(rows)), truth]
            self._labels.extend(truth.tolist())
            self._predictions.extend(rows.argmax(1).tolist())
            self._confidence.extend(probabilities.max(1).tolist())
            self._nll -= float(true_class.sum())
            self._brier += float(((probabilities**2).sum(1) - 2 * np.exp(true_class) + 1).sum())

    @property
    def confidence(self) -> np.ndarray:
        return np.array(self._confidence)

    @property
    def correct(self) -> np.ndarray:
        return np.array(self._labels) == np.array(self._predictions)

    def per_class(self) -> tuple[np.ndarray, np.ndarray]:
        """How many images each label has, and how many of them were answered correctly."""
        return np.bincount(self._labels), np.bincount(self._labels, self.correct).astype(int)

    def summary(self) -> dict[str, Any]:
        """The metrics, in percent but for NLL and Brier score. A mean of nothing is `None`."""
        confidence, correct = self.confidence, self.correct
        totals, hits = self.per_class()
        predicted = np.bincount(self._predictions, minlength=len(totals))[: len(totals)]
        return {
            "n": len(self),
            "correct": int(correct.sum()),
            "accuracy": _mean_percent(correct),
            "error": _mean_percent(~correct),
            "macro_f1": _mean_percent(2 * hits[totals > 0] / (totals + predicted)[totals > 0]),
            "ece": 100 * ece(confidence, correct),
            "adaptive_ece": 100 * adaptive_ece(confidence, correct),
            "mce": 100 * mce(confidence, correct),
            "confidence_right": _mean_percent(confidence[correct]),
            "confidence_wrong": _mean_percent(confidence[~correct]),
            "nll": self._nll / len(self),
            "brier": self._brier / len(self),
        }


def _mean_percent(values: np.ndarray) -> float | None:
    return 100 * float(values.mean()) if len(values) else None


def metric_lines(metrics: dict[str, Any], names: tuple[str, ...]) -> list[str]:
    """Lines as Dassl logs them, which CoOp's `parse_test_res.py` reads."""
    known = {name: metrics[name] for name in names if metrics.get(name) is not None}
    return [
        f"* {name}: {value:.4f}" if name in _NOT_PERCENT else f"* {name}: {value:.2f}%"
        for name, value in known.items()
    ]


def result_block(metrics: dict[str, Any]) -> str:
    counts = [f"* total: {metrics['n']:,}", f"* correct: {metrics['correct']:,}"]
    names = ("accuracy", "error", "macro_f1", *CALIBRATION, "atfd")
    return "\n".join(["=> result", *counts, *metric_lines(metrics, names)])
