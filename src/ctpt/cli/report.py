"""Turn a tree of finished runs into the paper's table.

  ctpt report output/table1 --published
  ctpt report output --format latex --output table.tex
  ctpt report output/table1/caltech101 --reliability diagrams

Runs are averaged only if they differ in nothing but the seed.
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ctpt.checks import choose
from ctpt.cli.prompts import STYLES
from ctpt.errors import InputError, MissingError

if TYPE_CHECKING:
    from ctpt.experiments.grouping import Row
    from ctpt.experiments.runs import Run

_SUFFIXES = {".md": "markdown", ".tex": "latex", ".csv": "csv"}
_MOST_DIAGRAMS = 36


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="*", type=Path, default=[Path("output")], metavar="DIR")
    add("--format", choices=STYLES, help="default: by the suffix of --output, else text")
    add("--output", type=Path, metavar="FILE", help="write the table here")
    add("--published", action="store_true", help="show the published figure under ours")
    add("--metrics", nargs="+", default=["accuracy", "ece"], help="keys of results.json")
    add("--datasets", nargs="+", metavar="NAME", help="show and average only these")
    add("--no-intervals", action="store_true", help="skip ECE's bootstrap, which reads predictions")
    add("--reliability", type=Path, metavar="PATH", help="also draw the diagrams side by side")


def main(args: argparse.Namespace) -> None:
    from ctpt.experiments.grouping import group
    from ctpt.experiments.report import Report
    from ctpt.experiments.runs import find_runs
    from ctpt.paper.protocol import published
    from ctpt.tables import write_table

    runs, notes = find_runs(folder.expanduser() for folder in args.folders)
    if not runs:
        where = ", ".join(map(str, args.folders))
        raise MissingError("\n".join([f"There is no finished run in {where}", *notes]))
    rows, repeats = group(_of_datasets(runs, args.datasets) if args.datasets else runs)
    for note in notes + repeats:
        print(note, file=sys.stderr)
    known = [key for run in runs for key, value in run.results.items() if isinstance(value, float)]
    metrics = list(dict.fromkeys(choose("metric", name, known) for name in args.metrics))
    if args.reliability:
        _draw(rows, args.reliability.expanduser())
    style = args.format or _SUFFIXES.get(args.output and args.output.suffix.lower(), "text")
    table = Report(
        rows, metrics, published if args.published else None, not args.no_intervals
    ).render(style)
    if args.output:
        write_table(args.output.expanduser(), table)
    else:
        print(table, end="")


def _of_datasets(runs: list["Run"], names: list[str]) -> list["Run"]:
    from ctpt.experiments.downloads import benchmark_named

    present = [run.settings["dataset"] for run in runs]
    official = (benchmark.name if (benchmark := benchmark_named(n)) else n for n in names)
    wanted = {name if name in present else choose("data set", name, present) for name in official}
    return [run for run in runs if run.settings["dataset"] in wanted]


def _draw(rows: list["Row"], path: Path) -> None:
    """A diagram for each cell, from its first seed."""
    from ctpt.calibration.reliability import bin_rows, side_by_side
    from ctpt.experiments.finished import SavedAnswers
    from ctpt.experiments.folder import RunFolder
    from ctpt.experiments.grouping import datasets_of
    from ctpt.figures import save_figure
    from ctpt.tables import as_csv, write_table

    cells = [(row, name) for name in datasets_of(rows) for row in rows if name in row.cells]
    if not path.name:
        raise InputError("--reliability needs the name of a file, such as reliability.png.")
    if len(cells) > _MOST_DIAGRAMS:
        raise InputError(f"{len(cells)} diagrams do not fit a picture. Give fewer --datasets.")
    diagrams = []
    for row, name in cells:
        run = min(row.cells[name], key=lambda run: run.settings.get("seed", 0))
        RunFolder(run.path).done()  # refuses a run that has lost some of its answers
        title = f"{row.label}: {name}, {run.results['n']:,} images"
        diagrams.append((title, SavedAnswers.read(run.path).scores()))
    path = path.with_suffix("") if path.suffix.lower() in (".png", ".pdf") else path
    save_figure(side_by_side(diagrams), path)
    write_table(path.with_name(f"{path.name}.bins.csv"), as_csv(bin_rows(diagrams)))
    print(f"Drew {path}.png and .pdf", file=sys.stderr)
