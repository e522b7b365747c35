"""A table's numbers in words: long, with a line for each metric, or wide, as in a paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from ctpt.calibration.metrics import BINS
from ctpt.experiments.cells import Cell
from ctpt.experiments.columns import HARMONIC, Column
from ctpt.experiments.grouping import Row
from ctpt.experiments.table_options import TableOptions
from ctpt.tables import Bold, render

_NAMES = {"accuracy": "Acc.", "adaptive_ece": "adaptive ECE"}
_NAMES |= {name: name.upper() for name in ("ece", "sce", "mce", "aurc", "atfd", "nll")}
_DIGITS = {"atfd": 3, "nll": 3, "brier": 3}
_HIGHER_IS_BETTER = ("accuracy", "macro_f1", "confidence_right", "atfd")
_SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Table:
    rows: Sequence[Row]
    columns: Sequence[Column]
    cells: Sequence[Sequence[Cell]]  # by row, then by column
    metrics: Sequence[str]
    options: TableOptions
    against: str  # the name of the row that the others were tested against

    def long(self, style: str) -> str:
        lines = []
        for row, cells in zip(self.rows, self.cells, strict=True):
            own = [line for metric in self.metrics for line in self._metric_lines(cells, metric)]
            if len({len(runs) for row in self.rows for runs in row.cells.values()}) > 1:
                own.append(["Seeds", *(str(cell["seeds"] or "-") for cell in cells)])
            lines += [["" if place else row.label, *line] for place, line in enumerate(own)]
        headers = ["Method", "", *(column.title for column in self.columns)]
        return render(headers, lines, style, (0, 1), self._notes())

    def wide(self, style: str) -> str:
        places = [
            (place, metric)
            for place, column in enumerate(self.columns)
            for metric in (["accuracy"] if column.subset == HARMONIC else self.metrics)
        ]
        lines, rules = list[list[str]](), []
        several = len({row.backbone for row in self.rows}) > 1
        for _, block in groupby(zip(self.rows, self.cells, strict=True), lambda x: x[0].backbone):
            rules.append(len(lines))
            rows = [(row.label if several else row.name, cells) for row, cells in block]
            lines += self._block(rows, places)
        headers = ["Method", *(_name(metric) for _, metric in places)]
        over = [self.columns[place] for place, _ in places]
        above = [["", *(x.name for x in over)], ["", *(x.subset for x in over)]]
        return render(headers, lines, style, (0,), self._notes(), [*filter(any, above)], rules[1:])

    def _metric_lines(self, cells: Sequence[Cell], metric: str) -> list[list[str]]:
        lines = [[_name(metric), *(self._measured(cell, metric) for cell in cells)]]
        more = self._lines_below([(cell, metric) for cell in cells], with_tests=True)
        return lines + [[f"{_name(metric)}, {what}", *texts] for what, *texts in more]

    def _block(
        self, rows: list[tuple[str, Sequence[Cell]]], places: list[tuple[int, str]]
    ) -> list[list[str]]:
        """The rows of one backbone, with the best of each column in bold."""
        best = [self._best([cells[place] for _, cells in rows], metric) for place, metric in places]
        lines = []
        for name, cells in rows:
            own = [(cells[place], metric) for place, metric in places]
            texts = [
                (Bold if self._number(cell[metric], metric) == top else str)(
                    self._measured(cell, metric, zero_spread=False)
                )
                for (cell, metric), top in zip(own, best, strict=True)
            ]
            more = self._lines_below(own, with_tests=False)
            lines += [[name, *texts], *([f"({what})", *texts] for what, *texts in more)]
        return lines

    def _best(self, cells: list[Cell], metric: str) -> str | None:
        """As it is printed, so that a tie in the digits shown is a tie."""
        values = [cell[metric] for cell in cells if cell[metric] is not None]
        best = max if metric in _HIGHER_IS_BETTER else min
        return self._number(best(values), metric) if len(values) > 1 else None

    def _lines_below(self, cells: list[tuple[Cell, str]], with_tests: bool) -> list[list[str]]:
        more = {
            "published": [_published(*pair) for pair in cells],
            "95% interval": [_interval(*pair) for pair in cells],
            "if calibrated": [self._number(cell.get(f"{x}_floor"), x) for cell, x in cells],
        }
        if with_tests:
            more["difference"] = [self._difference(*pair) for pair in cells]
        return [[what, *texts] for what, texts in more.items() if {*texts} != {"-"}]

    def _number(self, value: float | None, metric: str, sign: str = "") -> str:
        digits = _DIGITS.get(metric, 2) if self.options.decimals is None else self.options.decimals
        return "-" if value is None else f"{value:{sign}.{digits}f}"

    def _measured(self, cell: Cell, metric: str, zero_spread: bool = True) -> str:
        mean, spread = cell[metric], cell[f"{metric}_std"]
        text = self._number(mean, metric)
        if spread or (spread == 0 and zero_spread):
            text += f" ± {self._number(spread, metric)}"
        differs = (cell.get(f"{metric}_p") or 1) < _SIGNIFICANT
        marks = {"*": differs, "†": cell["sampled"], "§": not cell["held_out"]}
        return text if mean is None else text + "".join(mark for mark in marks if marks[mark])

    def _difference(self, cell: Cell, metric: str) -> str:
        if (p := cell.get(f"{metric}_p")) is None:
            return "-"
        chance = "p<0.001" if p < 0.001 else f"p={p:.3f}"
        return f"{self._number(cell[f'{metric}_difference'], metric, '+')}, {chance}"

    def _notes(self) -> list[str]:
        cells = [cell for cells in self.cells for cell in cells if cell["seeds"]]
        seeds = " or ".join(map(str, sorted({cell["seeds"] for cell in cells})))
        notes = ["One seed." if seeds == "1" else f"Mean ± standard deviation over {seeds} seeds."]
        if self.options.bins != BINS:
            notes.append(f"Calibration errors are over {self.options.bins} bins.")
        if any(column.subset == HARMONIC for column in self.columns):
            notes.append("H: the harmonic mean of the accuracies on base and new classes.")
        if self.against:
            notes.append(f"* Differs from {self.against} in a paired test, at p < {_SIGNIFICANT}.")
        firsts = [runs[0] for row in self.rows for runs in row.cells.values()]
        counts = sorted({run.results["n"] for run in firsts if run.sampled})
        if sizes := ", ".join(f"{count:,}" for count in counts):
            notes.append(f"† A part of the split ({sizes} images). Small samples inflate ECE.")
        if not all(cell["held_out"] for cell in cells):
            notes.append("§ Not held out: training or a temperature used these images' labels.")
        if any(cell.get("ece_floor") is not None for cell in cells):
            notes.append("If calibrated: the ECE of a perfectly calibrated model at this size.")
        return notes + _published_notes({_published(x, m) for x in cells for m in self.metrics})


def _name(metric: str) -> str:
    return _NAMES.get(metric, metric.replace("_", " "))


def _published(cell: Cell, metric: str) -> str:
    if (value := cell.get(f"{metric}_published")) is None:
        return "-"
    text = f"{value:.2f}".removesuffix("0" if value >= 10 else "")  # the digits that were printed
    return f"{text}‡" if cell["dataset"] == "Food101" else text


def _published_notes(quoted: set[str]) -> list[str]:
    notes = []
    if quoted - {"-"}:
        notes.append("Published: the papers' figures for whole test sets, not measured here.")
    if any("‡" in text for text in quoted):
        notes.append(
            "‡ The authors' Food101 names swap cheese plate and cheesecake, which costs up to "
            "2 points of accuracy and moves ECE."
        )
    return notes


def _interval(cell: Cell, metric: str) -> str:
    low, high = cell.get(f"{metric}_low"), cell.get(f"{metric}_high")
    return "-" if low is None else f"{low:.1f} to {high:.1f}"
