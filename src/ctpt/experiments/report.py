"""The paper's table: methods down, data sets across, and each metric's mean over seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from ctpt.experiments.grouping import Row, datasets_of
from ctpt.experiments.runs import Run
from ctpt.tables import as_csv, render

AVERAGE = "Average"
_CHANCE = ("ece_low", "ece_high", "ece_floor")
_NAMES = {"accuracy": "Acc.", "ece": "ECE", "atfd": "ATFD", "nll": "NLL", "mce": "MCE"}
_DIGITS = {"atfd": 3, "nll": 3, "brier": 3}

Cell = dict[str, Any]
Published = Callable[[dict[str, Any], str], float | None]  # from a run's settings and a metric


@dataclass(frozen=True)
class Report:
    rows: list[Row]
    metrics: Sequence[str] = ("accuracy", "ece")
    published: Published | None = None
    intervals: bool = True

    def render(self, style: str) -> str:
        table = [self._cells(row) for row in self.rows]
        if style == "csv":
            return as_csv([cell for cells in table for cell in cells if cell["seeds"]])
        lines = []
        for row, cells in zip(self.rows, table, strict=True):
            for place, line in enumerate(self._lines(cells)):
                lines.append(["" if place else row.label, *line])
        headers = ["Method", "", *(cell["dataset"] for cell in table[0])]
        return render(headers, lines, style, (0, 1), self._notes(table))

    @property
    def _fields(self) -> list[str]:
        suffixes = ["", "_std", "_published"] if self.published else ["", "_std"]
        fields = [metric + suffix for metric in self.metrics for suffix in suffixes]
        return [*fields, *_CHANCE] if self.intervals and "ece" in self.metrics else fields

    def _cells(self, row: Row) -> list[Cell]:
        columns = {name: [row.cells.get(name, [])] for name in datasets_of(self.rows)}
        if len(columns) > 1:
            columns[AVERAGE] = [runs for (runs,) in columns.values()]
        return [
            {"method": row.label, "dataset": name, **self._cell(groups)}
            for name, groups in columns.items()
        ]

    def _cell(self, groups: list[list[Run]]) -> Cell:
        """The mean over data sets of each one's mean over seeds. It needs every data set."""
        runs = [run for runs in groups for run in runs] if all(groups) else []
        cell: Cell = {
            "seeds": min(map(len, groups)),
            "images": sum(group[0].results.get("n", 0) for group in groups if group),
            "sampled": any(run.sampled for run in runs),
        }
        cell |= {key: _value(key, groups, self.published) if runs else None for key in self._fields}
        return cell | {"held_out": all(run.held_out for run in runs)}

    def _lines(self, cells: list[Cell]) -> list[list[str]]:
        lines = []
        for metric in self.metrics:
            name = _NAMES.get(metric, metric.replace("_", " "))
            lines.append([name, *(_measured(cell, metric) for cell in cells)])
            more = {"published": [_published(cell, metric) for cell in cells]}
            if metric == "ece" and self.intervals:
                more["95% interval"] = [_interval(cell) for cell in cells]
                more["if calibrated"] = [_number(cell["ece_floor"]) for cell in cells]
            lines += [
                [f"{name}, {what}", *texts] for what, texts in more.items() if {*texts} != {"-"}
            ]
        if len({len(runs) for row in self.rows for runs in row.cells.values()}) > 1:
            lines.append(["Seeds", *(str(cell["seeds"] or "-") for cell in cells)])
        return lines

    def _notes(self, table: list[list[Cell]]) -> list[str]:
        cells = [cell for cells in table for cell in cells if cell["seeds"]]
        seeds = " or ".join(map(str, sorted({cell["seeds"] for cell in cells})))
        notes = ["One seed." if seeds == "1" else f"Mean ± standard deviation over {seeds} seeds."]
        parts = [cell for cell in cells if cell["sampled"] and cell["dataset"] != AVERAGE]
        if sizes := ", ".join(f"{n:,}" for n in sorted({cell["images"] for cell in parts})):
            notes.append(f"† A part of the split ({sizes} images). Small samples inflate ECE.")
        if not all(cell["held_out"] for cell in cells):
            notes.append("§ Not held out: training or a temperature used these images' labels.")
        if any(cell.get("ece_floor") is not None for cell in cells):
            notes.append("If calibrated: the ECE of a perfectly calibrated model at this size.")
        quoted = {_published(cell, metric) for cell in cells for metric in self.metrics} - {"-"}
        if quoted:
            notes.append("Published: the papers' figures for whole test sets, not measured here.")
        if any("‡" in text for text in quoted):
            notes.append(
                "‡ The authors' Food101 names swap cheese plate and cheesecake, which costs up to "
                "2 points of accuracy and moves ECE."
            )
        return notes


def _value(field: str, groups: list[list[Run]], published: Published | None) -> float | None:
    metric, _, kind = field.rpartition("_")
    if kind == "std":
        return _spread(metric, groups)
    if kind == "published" and published:
        return _mean([published(runs[0].settings, metric) for runs in groups])
    if field in _CHANCE:
        if len(groups) > 1 and field != "ece_floor":
            return None
        return _mean([_mean([run.chance.get(field) for run in runs]) for runs in groups])
    return _mean([_mean([run.results.get(field) for run in runs]) for runs in groups])


def _spread(metric: str, groups: list[list[Run]]) -> float | None:
    """The sample standard deviation over seeds, if every data set has the same ones."""
    by_seed = [
        {run.settings.get("seed"): run.results.get(metric) for run in runs} for runs in groups
    ]
    seeds = by_seed[0].keys()
    if len(seeds) < 2 or any(d.keys() != seeds or None in d.values() for d in by_seed):
        return None
    return stdev(fmean(values[seed] or 0 for values in by_seed) for seed in seeds)


def _mean(values: list[Any]) -> float | None:
    return None if None in values else fmean(values)


def _number(value: float | None, metric: str = "") -> str:
    return "-" if value is None else f"{value:.{_DIGITS.get(metric, 2)}f}"


def _measured(cell: Cell, metric: str) -> str:
    mean, spread = cell[metric], cell[f"{metric}_std"]
    text = _number(mean, metric) + ("" if spread is None else f" ± {_number(spread, metric)}")
    marks = ("†" if cell["sampled"] else "") + ("" if cell["held_out"] else "§")
    return text if mean is None else text + marks


def _published(cell: Cell, metric: str) -> str:
    if (value := cell.get(f"{metric}_published")) is None:
        return "-"
    text = f"{value:.2f}".removesuffix("0" if value >= 10 else "")  # the digits that were printed
    return f"{text}‡" if cell["dataset"] == "Food101" else text


def _interval(cell: Cell) -> str:
    return "-" if cell["ece_low"] is None else f"{cell['ece_low']:.1f} to {cell['ece_high']:.1f}"
