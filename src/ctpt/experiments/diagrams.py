"""A report's pictures, from each cell's first seed, with their numbers beside them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ctpt.calibration.reliability import bin_rows, side_by_side
from ctpt.calibration.selective import risk_coverage
from ctpt.errors import InputError
from ctpt.experiments.columns import Column
from ctpt.experiments.grouping import Row
from ctpt.experiments.report import Report
from ctpt.experiments.runs import Run
from ctpt.figures import COLOURS, literal, panels, save_figure
from ctpt.tables import as_csv, write_table

_MOST_DIAGRAMS = 36
_DASHES = ("-", "--", ":", "-.")


def draw_reliability(report: Report, path: Path) -> Path:
    """A diagram for each cell. Returns the files' path without a suffix."""
    cells = [(row, x, run) for x in _data_columns(report) for row, run in _first_runs(report, x)]
    if len(cells) > _MOST_DIAGRAMS:
        raise InputError(f"{len(cells)} diagrams do not fit a picture. Give fewer --datasets.")
    diagrams = [
        (f"{row.label}: {column.title}, {run.results['n']:,} images", run.measures.scores)
        for row, column, run in cells
    ]
    bins = report.options.bins
    return _save(side_by_side(diagrams, bins), path, "bins", bin_rows(diagrams, bins))


def draw_risk_coverage(report: Report, path: Path) -> Path:
    """A panel for each data set, and a curve for each row."""
    columns, records = _data_columns(report), []
    figure, all_axes = panels(len(columns), size=(4.2, 3.6))
    for axes, column in zip(all_axes, columns, strict=True):
        lines, labels = [], []
        for row, run in _first_runs(report, column):
            curve = risk_coverage(run.measures.scores.confidence, run.measures.scores.correct)
            lap, colour = divmod(report.rows.index(row), len(COLOURS))
            dashes = _DASHES[lap % len(_DASHES)]
            edges, risks = [0, *100 * curve.coverage], 100 * curve.risk
            lines.append(axes.stairs(risks, edges, baseline=None, ls=dashes, ec=COLOURS[colour]))
            labels.append(literal(row.label))
            cell = {"method": row.label, "dataset": column.title}
            points = zip(*(values.tolist() for values in curve), strict=True)
            records += [cell | dict(zip(curve._fields, x, strict=True)) for x in points]
        axes.set(title=literal(column.title), xlabel="Coverage (%)", ylabel="Error (%)")
        axes.legend(lines, labels, fontsize=8)
    return _save(figure, path, "curve", records)


def _data_columns(report: Report) -> list[Column]:
    return [column for column in report.columns if len(column.parts) == 1]


def _first_runs(report: Report, column: Column) -> Iterator[tuple[Row, Run]]:
    for row in report.rows:
        if runs := row.cells.get(column.parts[0]):
            run = min(runs, key=lambda run: run.settings.get("seed", 0))
            if run.measures.answers is None:
                raise InputError(f"{run.path} has predictions that are incomplete. Run it again.")
            yield row, run


def _save(figure: Figure, path: Path, kind: str, records: list[dict[str, Any]]) -> Path:
    if not path.name:
        raise InputError("A picture needs the name of a file, such as picture.png.")
    path = path.with_suffix("") if path.suffix.lower() in (".png", ".pdf") else path
    save_figure(figure, path)
    write_table(path.with_name(f"{path.name}.{kind}.csv"), as_csv(records))
    return path
