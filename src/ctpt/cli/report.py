"""Turn a tree of finished runs into a table.

  ctpt report output/table1 --published
  ctpt report output --bins 15 --metrics accuracy ece sce aurc --against tpt
  ctpt report output --output table.tex --decimals 1 --rows zeroshot ctpt --rename ctpt=C-TPT
  ctpt report output/table1/caltech101 --reliability diagrams

Runs are averaged only if they differ in nothing but the seed.
"""

import argparse
import sys
from dataclasses import fields
from pathlib import Path

from ctpt.cli.prompts import STYLES
from ctpt.errors import InputError, MissingError
from ctpt.experiments.table_options import LAYOUTS, TableOptions
from ctpt.notes import note
lazy from ctpt.experiments.diagrams import draw_reliability, draw_risk_coverage
lazy from ctpt.experiments.report import Report
lazy from ctpt.experiments.runs import find_runs
lazy from ctpt.paper.protocol import published, why_unpublished
lazy from ctpt.tables import write_table

_SUFFIXES = {".md": "markdown", ".tex": "latex", ".csv": "csv"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="*", type=Path, default=[Path("output")], metavar="DIR")
    add("--format", choices=STYLES, help="default: by the suffix of --output, else text")
    add("--output", type=Path, metavar="FILE", help="write the table here")
    add("--published", action="store_true", help="show the published figure under ours")
    add("--metrics", nargs="+", help="sce, aurc or keys of results.json (default: accuracy ece)")
    add("--bins", type=int, metavar="N", help="of the calibration errors (default: 20)")
    add("--against", metavar="ROW", help="test each row's accuracy and ECE against this one's")
    add("--intervals", action=argparse.BooleanOptionalAction, help="default: unless it is wide")
    add("--layout", choices=LAYOUTS, help="wide is one line a method (default for LaTeX)")
    add("--decimals", type=int, metavar="N", help="default: 2, and 3 for ATFD, NLL and Brier")
    add("--rows", nargs="+", metavar="ROW", help="show only these, in this order")
    add("--datasets", nargs="+", metavar="NAME", help="show and average only these, in this order")
    add("--rename", nargs="+", action="extend", metavar="OLD=NEW", help="a row or a data set")
    add("--reliability", type=Path, metavar="PATH", help="also draw the diagrams side by side")
    add("--risk-coverage", type=Path, metavar="PATH", help="also draw the curves behind aurc")


def main(args: argparse.Namespace) -> None:
    options = _options(args)
    runs, notes = find_runs(folder.expanduser() for folder in args.folders)
    if not runs:
        where = ", ".join(map(str, args.folders))
        raise MissingError("\n".join([f"There is no finished run in {where}", *notes]))
    report = Report(runs, options, published if args.published else None)
    for left_out in notes + report.left_out:
        print(left_out, file=sys.stderr)
    for reason in why_unpublished(report) if args.published else ():
        note(reason)
    pictures = ((draw_reliability, args.reliability), (draw_risk_coverage, args.risk_coverage))
    for draw, path in pictures:
        if path:
            print(f"Drew {draw(report, path.expanduser())}.png and .pdf", file=sys.stderr)
    style = args.format or _SUFFIXES.get(args.output and args.output.suffix.lower(), "text")
    if args.output:
        write_table(args.output.expanduser(), report.render(style))
    else:
        print(report.render(style), end="")


def _options(args: argparse.Namespace) -> TableOptions:
    given = {field.name: getattr(args, field.name) for field in fields(TableOptions)}
    given["rename"] = dict(map(_old_and_new, args.rename or ()))
    return TableOptions(**{name: value for name, value in given.items() if value is not None})


def _old_and_new(text: str) -> tuple[str, str]:
    """It splits at the first `=` outside brackets, as in `CTPT (lam=20)=Ours`."""
    for place, sign in enumerate(text):
        if sign == "=" and text.count("(", 0, place) == text.count(")", 0, place):
            return text[:place].strip(), text[place + 1 :].strip()
    raise InputError(f"--rename takes OLD=NEW, as in ctpt=C-TPT, got {text!r}.")
