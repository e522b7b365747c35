"""The numbers of a table: for a row and a column, each metric's mean over seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, harmonic_mean, stdev
from typing import Any

from ctpt.calibration.metrics import BINS
from ctpt.calibration.paired import Difference, mean_difference
from ctpt.experiments.columns import HARMONIC, Column
from ctpt.experiments.comparison import TESTED, compare
from ctpt.experiments.grouping import Row
from ctpt.experiments.runs import Run

type Cell = dict[str, Any]  # by the names of the CSV's columns
type Published = Callable[[dict[str, Any], str], float | None]  # from a run's settings and a metric

_CHANCE = {"accuracy": ("low", "high"), "ece": ("low", "high", "floor")}


@dataclass(frozen=True)
class Cells:
    metrics: Sequence[str]
    bins: int
    intervals: bool
    published: Published | None
    _tests: dict[tuple[object, ...], Difference | None] = field(default_factory=dict)

    def of(self, row: Row, column: Column, reference: Row | None) -> Cell:
        """The mean over the column's data sets of each one's mean over seeds. It needs them all."""
        groups = [row.cells.get(part, []) for part in column.parts]
        runs = [run for runs in groups for run in runs] if all(groups) else []
        cell: Cell = {"method": row.label, "dataset": column.title}
        cell["seeds"] = min(map(len, groups))
        cell["images"] = sum(group[0].results["n"] for group in groups if group)
        cell["sampled"] = any(run.sampled for run in runs)
        cell |= dict.fromkeys(self._fields(reference is not None))
        if runs and column.subset == HARMONIC:
            cell |= self._harmonic(groups)
        elif runs:
            cell |= self._measured(groups)
            if reference not in (None, row):
                cell |= self._tested(groups, [reference.cells.get(x, []) for x in column.parts])
        return cell | {"held_out": all(run.held_out for run in runs)}

    def _fields(self, tested: bool) -> list[str]:
        suffixes = ["", "_std", "_published"] if self.published else ["", "_std"]
        fields = [metric + suffix for metric in self.metrics for suffix in suffixes]
        paired = [metric for metric in self.metrics if metric in TESTED]
        if self.intervals:
            fields += [f"{metric}_{end}" for metric in paired for end in _CHANCE[metric]]
        if tested:
            fields += [f"{metric}_{what}" for metric in paired for what in ("difference", "p")]
        return fields

    def _measured(self, groups: list[list[Run]]) -> Cell:
        cell: Cell = {}
        for metric in self.metrics:
            cell |= {metric: self._mean(metric, groups), f"{metric}_std": self._std(metric, groups)}
            if self.published and (metric != "ece" or self.bins == BINS):
                quoted = [self.published(runs[0].settings, metric) for runs in groups]
                cell[f"{metric}_published"] = _mean(quoted)
            if self.intervals and metric in _CHANCE:
                cell |= self._chance(metric, groups)
        return cell

    def _mean(self, metric: str, groups: list[list[Run]]) -> float | None:
        return _mean([_mean([run.measures.value(metric, self.bins) for run in x]) for x in groups])

    def _std(self, metric: str, groups: list[list[Run]]) -> float | None:
        """The sample standard deviation over seeds, if every data set has the same ones."""
        by_seed = [
            {run.settings.get("seed"): run.measures.value(metric, self.bins) for run in runs}
            for runs in groups
        ]
        seeds = by_seed[0].keys()
        if len(seeds) < 2 or any(d.keys() != seeds or None in d.values() for d in by_seed):
            return None
        return stdev(fmean(values[seed] or 0 for values in by_seed) for seed in seeds)

    def _chance(self, metric: str, groups: list[list[Run]]) -> Cell:
        """The mean of several data sets' intervals is no interval, so only the floor stays."""
        found = [[run.measures.chance(metric, self.bins) for run in runs] for runs in groups]
        return {
            f"{metric}_{end}": _mean([_mean([ends.get(end) for ends in runs]) for runs in found])
            for end in _CHANCE[metric]
            if len(groups) == 1 or end == "floor"
        }

    def _harmonic(self, groups: list[list[Run]]) -> Cell:
        """Of the two mean accuracies, as base-to-new tables have it. Base and new alternate."""
        halves: list[Any] = [self._mean("accuracy", groups[start::2]) for start in (0, 1)]
        return {"accuracy": float(harmonic_mean(halves))}

    def _tested(self, ours: list[list[Run]], theirs: list[list[Run]]) -> Cell:
        cell: Cell = {}
        for metric in (metric for metric in self.metrics if metric in TESTED):
            parts: list[Any] = [self._test(*x, metric) for x in zip(ours, theirs, strict=True)]
            if all(parts):
                found = mean_difference(parts)
                cell |= {f"{metric}_difference": 100 * found.observed, f"{metric}_p": found.p}
        return cell

    def _test(self, ours: list[Run], theirs: list[Run], metric: str) -> Difference | None:
        if (key := (*ours, *theirs, metric)) not in self._tests:
            self._tests[key] = compare(ours, theirs, metric, self.bins)
        return self._tests[key]


def _mean(values: list[Any]) -> float | None:
    return None if None in values else fmean(values)
