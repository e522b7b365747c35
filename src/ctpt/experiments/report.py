"""A table of finished runs: methods down, data sets across, and each metric's mean over seeds."""

from collections.abc import Sequence

from ctpt.checks import choose
from ctpt.errors import InputError
from ctpt.experiments.cells import Cells, Published
from ctpt.experiments.columns import columns_of, in_the_papers_order
from ctpt.experiments.comparison import TESTED
from ctpt.experiments.grouping import group
from ctpt.experiments.layouts import Table
from ctpt.experiments.measures import COMPUTED
from ctpt.experiments.runs import Run
from ctpt.experiments.selection import chosen_rows, dataset_named, references, renamed
from ctpt.experiments.table_options import TableOptions
from ctpt.tables import as_csv


class Report:
    """`Report(runs).render("latex")`. `left_out` has a note on each run that repeats another."""

    def __init__(
        self,
        runs: Sequence[Run],
        options: TableOptions | None = None,
        published: Published | None = None,
    ) -> None:
        self.options = options = options or TableOptions()
        self._published, self._metrics = published, _metrics(runs, options)
        present = in_the_papers_order({run.settings["dataset"] for run in runs})
        datasets = [dataset_named(present, name) for name in options.datasets] or present
        rows, self.left_out = group([run for run in runs if run.settings["dataset"] in datasets])
        shown, titles = renamed(rows, present, options.rename)
        self.rows = [shown[row] for row in chosen_rows(rows, options.rows)]
        against = references(rows, options.against) if options.against else {}
        self._references = {backbone: shown[row] for backbone, row in against.items()}
        parts = {part for row in self.rows for part in row.cells}
        columns = columns_of(parts, list(dict.fromkeys(datasets)), "accuracy" in self._metrics)
        self.columns = [x._replace(name=titles.get(x.name, x.name)) for x in columns]

    def render(self, style: str) -> str:
        """As `text`, `markdown`, `latex` or `csv`."""
        options = self.options
        wide = style != "csv" and (options.layout == "wide" if options.layout else style == "latex")
        intervals = not wide if options.intervals is None else options.intervals
        maker = Cells(self._metrics, options.bins, intervals, self._published)
        cells = [
            [maker.of(row, column, self._references.get(row.backbone)) for column in self.columns]
            for row in self.rows
        ]
        if style == "csv":
            fields = {key: None for line in cells for cell in line for key in cell}
            return as_csv([fields | cell for line in cells for cell in line if cell["seeds"]])
        against = next((row.name for row in self._references.values()), "")
        table = Table(self.rows, self.columns, cells, self._metrics, options, against)
        return table.wide(style) if wide else table.long(style)


def _metrics(runs: Sequence[Run], options: TableOptions) -> list[str]:
    stored = [key for run in runs for key, x in run.results.items() if isinstance(x, float)]
    metrics = [choose("metric", name, [*stored, *COMPUTED]) for name in options.metrics]
    if options.against and not set(metrics) & set(TESTED):
        raise InputError("The paired test is of accuracy and ECE. Add one of them to the metrics.")
    return list(dict.fromkeys(metrics))
