"""A finished run's metrics at report time, from its saved answers, so that old runs have them."""

from functools import cached_property
from pathlib import Path
from typing import Any

from ctpt.calibration.classwise import sce
from ctpt.calibration.metrics import BINS, adaptive_ece, ece, mce
from ctpt.calibration.scores import Scores
from ctpt.calibration.selective import aurc
from ctpt.calibration.uncertainty import accuracy_interval, ece_floor, ece_interval
from ctpt.errors import CtptError
from ctpt.experiments.finished import SavedAnswers
from ctpt.notes import note

COMPUTED = ("sce", "aurc")  # the metrics that results.json lacks
_BINNED = {"ece": ece, "adaptive_ece": adaptive_ece, "mce": mce}


class Measures:
    """Values are in the units of `results.json`, and `None` where the run cannot give one."""

    def __init__(self, path: Path, results: dict[str, Any]) -> None:
        self._path, self._results = path, results
        self._known: dict[tuple[str, int], Any] = {}

    @cached_property
    def answers(self) -> SavedAnswers | None:
        """`None` unless they are all there."""
        try:
            answers = SavedAnswers.read(self._path)
        except CtptError:
            return None
        return answers if len(answers.labels) == self._results["n"] else None

    @cached_property
    def scores(self) -> Scores:
        assert self.answers is not None
        return self.answers.scores()

    def value(self, metric: str, bins: int = BINS) -> float | None:
        if metric not in COMPUTED and (metric not in _BINNED or bins == BINS):
            return self._results.get(metric)
        if self.answers is None:
            note(f"{self._path} has lost its predictions, so it has no {metric}. Run it again.")
            return None
        if (metric, bins) not in self._known:
            self._known[metric, bins] = 100 * self._computed(metric, bins, self.answers)
        return self._known[metric, bins]

    def chance(self, metric: str, bins: int = BINS) -> dict[str, float]:
        """The 95% interval's `low` and `high` of accuracy or ECE, and ECE's `floor`."""
        if (key := (f"chance of {metric}", bins)) not in self._known:
            ends = zip(("low", "high", "floor"), self._chance(metric, bins), strict=False)
            self._known[key] = {name: 100 * value for name, value in ends}
        return self._known[key]

    def _computed(self, metric: str, bins: int, answers: SavedAnswers) -> float:
        if metric == "sce":
            return sce(answers.log_probs, answers.labels, bins)
        top = (self.scores.confidence, self.scores.correct)
        return aurc(*top) if metric == "aurc" else _BINNED[metric](*top, bins)

    def _chance(self, metric: str, bins: int) -> tuple[float, ...]:
        if metric == "accuracy":
            return accuracy_interval(self._results["accuracy"] / 100, self._results["n"])
        if self.answers is None:
            return ()
        confidence, correct = self.scores.confidence, self.scores.correct
        return (*ece_interval(confidence, correct, bins=bins), ece_floor(confidence, bins=bins))
