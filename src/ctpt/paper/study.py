"""What a study is given, and what it leaves: a picture, and its numbers beside it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ctpt.figures import save_figure
from ctpt.files import write_json
from ctpt.paper.measure import Measured, Record, Requirements
from ctpt.paper.trials import Trial
from ctpt.tables import as_csv, write_table

FORMAT = 1
LABELS = {"zeroshot": "CLIP", "tpt": "TPT", "ctpt": "C-TPT"}


@dataclass(frozen=True)
class Plan:
    prompts: list[str]  # the hard prompts to compare
    prompt: str  # where tuning starts
    lambdas: list[float]
    temperature: float = 1.0
    seed: int = 0
    fit_on: str = ""  # the data set that gave the temperature

    @property
    def hard(self) -> list[Trial]:
        return [Trial("zeroshot", prompt) for prompt in self.prompts]

    @property
    def methods(self) -> list[Trial]:
        return [Trial(method, self.prompt) for method in LABELS]

    @property
    def weights(self) -> list[Trial]:
        return [Trial("ctpt" if lam else "tpt", self.prompt, lam or None) for lam in self.lambdas]


@dataclass(frozen=True)
class Finding:
    figure: Figure
    rows: list[Record]  # the points in the picture
    summary: list[Record] = field(default_factory=list)  # what to print

    def save(self, path_without_suffix: Path, settings: dict[str, Any]) -> None:
        save_figure(self.figure, path_without_suffix)
        content = {"format": FORMAT, "settings": settings, "summary": self.summary}
        write_json(path_without_suffix.with_suffix(".json"), content | {"rows": self.rows})
        write_table(path_without_suffix.with_suffix(".csv"), as_csv(self.rows))


class Study(NamedTuple):
    requirements: Callable[[Plan], Requirements]
    find: Callable[[Plan, list[Measured]], Finding]


def column(rows: list[Record], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows])


def correlation(x: np.ndarray, y: np.ndarray) -> float | None:
    """Pearson's r, or `None` where it says nothing: under three points, or a constant."""
    if len(x) < 3 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    return float(np.corrcoef(x, y)[0, 1])


def mean_known(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def coefficient(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}".replace("-", "\N{MINUS SIGN}")
