"""Run a grid of methods, options, data sets, backbones and seeds, and make its table.

The grid is a YAML file of your own, or one of the paper's tables:

  1, 2        CLIP, TPT and C-TPT, alone and as ensembles: fine-grained sets, and shifts
  6, 7        the same from "an example of", and from "a photo of the cool"
  8           the same from CoOp's and CoCoOp's prompts
  9, 10       PromptAlign with and without C-TPT: fine-grained sets, and shifts
  16          CoOp trained with and without C-TPT
  swapprompt  CLIP, UPL, TPT and SwapPrompt

  ctpt sweep grid.yaml --import my_methods.py --shard 2/8
  ctpt sweep 1 --root /datasets
  ctpt sweep 1 DATASET.LIMIT 200 --datasets pets dtd --backbones rn50 --seeds 1

Finished runs are skipped. A missing data set is passed over, and named at the end.
"""

import argparse
import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctpt.checks import choose, integer
from ctpt.cli.run import add_option_arguments, import_modules, option_pairs
from ctpt.errors import InputError
from ctpt.experiments.table_options import TableOptions
from ctpt.notes import note
lazy from ctpt import ranks
lazy from ctpt.experiments.grid import Grid, GridData
lazy from ctpt.experiments.grid_file import read_grid, told_apart
lazy from ctpt.experiments.report import Report
lazy from ctpt.experiments.runs import Run
lazy from ctpt.experiments.sweep import Sweep
lazy from ctpt.paper.protocol import published
lazy from ctpt.paper.tables import TABLES
lazy from ctpt.tables import write_table

AFTER_INTERRUPT = "Run the same command again to go on from here."

_KEY = re.compile(r"[A-Z_]+(\.[A-Z_0-9]+)+|USE_CUDA|SEED|OUTPUT_DIR")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", help="a grid file, or 1, 2, 6, 7, 8, 9, 10, 16 or swapprompt")
    add("--root", help="the folder that holds the data sets (default: $DATA)")
    add("--output-dir", type=Path, default=Path("output"), help="runs go in a folder here")
    add("--datasets", nargs="+", metavar="NAME", help="benchmarks, folders or CSV files")
    add("--backbones", nargs="+", metavar="NAME", help="names or weights files")
    add("--seeds", nargs="+", metavar="N", help="default: the grid's")
    add("--rows", nargs="+", metavar="NAME", help="such as clip tpt ctpt; --dry-run lists them")
    add("--train-on", metavar="NAME", help="where learned prompts are trained (imagenet), or each")
    add("--shard", default="1/1", metavar="I/N", help="do one of N parts, for a job array")
    add(
        "--checkpoint",
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="use this prompt and train none, as in coop=weights/{backbone}/seed{seed}",
    )
    add("--scratch-cache", action="store_true", help="delete view features once the rows are done")
    add("--dry-run", action="store_true", help="list the runs and stop")
    add_option_arguments(parser)


def main(args: argparse.Namespace) -> int:
    pairs, shard = _pairs(args), _shard(args.shard)
    seeds = [integer("--seeds", int(s) if s.isdecimal() else s, 0) for s in args.seeds or ()]
    import_modules(args)

    grid = _narrowed(_grid(args.table), args)
    grid = replace(grid, seeds=seeds or grid.seeds, overrides=pairs)
    sweep = Sweep(grid, args.download, args.scratch_cache, shard)
    if args.dry_run:
        jobs = (x for jobs in sweep.groups for job in jobs for x in (job.training, job) if x)
        print("\n".join(dict.fromkeys(str(job.folder) for job in jobs)))
        return 0
    return _conclude(sweep.run(), grid, is_whole=shard[1] == 1)


def _grid(name: str) -> Grid:
    if (path := Path(name).expanduser()).suffix or path.name != name:
        return read_grid(path)
    return TABLES[choose("table", f"table{name}" if name.isdecimal() else name, TABLES)]


def _narrowed(grid: Grid, args: argparse.Namespace) -> Grid:
    return replace(
        grid,
        only=[choose("row", name, (x.name for x in grid.variants)) for name in args.rows or ()],
        datasets=_datasets(grid, args.datasets) if args.datasets else grid.datasets,
        backbones=args.backbones or grid.backbones,
        root=args.root or grid.root or os.environ.get("DATA", ""),
        output=args.output_dir.expanduser(),
        train_on=args.train_on or grid.train_on,
        checkpoints=_checkpoints(grid, args.checkpoint),
    )


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/([1-9]\d*)", text)
    if not match or int(match[1]) > int(match[2]):
        raise InputError(f"--shard takes a part and the number of parts, as in 2/8, got {text!r}.")
    return int(match[1]), int(match[2])


def _pairs(args: argparse.Namespace) -> dict[str, Any]:
    """The KEY VALUE pairs. A flag that takes a list has swallowed any that came after it."""
    for words in filter(None, (args.datasets, args.backbones, args.seeds, args.rows)):
        start = next((i for i, word in enumerate(words) if i and _KEY.fullmatch(word)), len(words))
        args.opts, words[start:] = args.opts + words[start:], []
    return option_pairs(args)


def _datasets(grid: Grid, names: list[str]) -> list[GridData]:
    """A name that the grid has keeps the root and the title that it has there."""
    own = [data for data in grid.datasets if isinstance(data, GridData)]
    known = {data.dataset: data for data in own} | {x.title or x.dataset: x for x in own}
    return told_apart([known.get(name, GridData(name)) for name in names])


def _checkpoints(table: Grid, given: list[str]) -> dict[str, str]:
    known = [row.start.name for row in table.variants if row.start]
    if given and not known:
        raise InputError("No row of this table starts from a checkpoint.")
    if wrong := [text for text in given if not text.partition("=")[2]]:
        raise InputError(f"--checkpoint takes NAME=PATH, as in {known[0]}=FILE, got {wrong[0]!r}.")
    return {choose("prompt", name, known): path for name, path in (x.split("=", 1) for x in given)}


def _conclude(sweep: Sweep, grid: Grid, is_whole: bool) -> int:
    status = int(bool(sweep.failures or (sweep.groups and not sweep.finished)))
    if ranks.rank() > 0:
        return status
    if sweep.finished and is_whole:
        _show_table([Run.read(path) for path in sweep.finished], grid)
    print(f"Runs: {len(sweep.finished) - sweep.skipped} new, {sweep.skipped} finished before.")
    if not is_whole:
        print("For the table, run the sweep without --shard once all parts have ended.")
    sys.stdout.flush()
    for message, folders in sweep.failures.items():
        others = f" and {len(folders) - 1} more" if len(folders) > 1 else ""
        print(f"Failed: {folders[0]}{others}: {message}", file=sys.stderr)
    for title, reason in sweep.missing.items():
        print(f"Missing: {title}. {reason}", file=sys.stderr)
    return status


def _show_table(runs: list[Run], grid: Grid) -> None:
    order = list(dict.fromkeys(run.settings["dataset"] for run in runs))
    options = replace(grid.table, datasets=grid.table.datasets or order)
    try:
        latex = Report(runs, options).render("latex")
    except InputError as error:  # the table may name a row that was not run this time
        note(f"The grid's table options were left out. {error}")
        options = TableOptions(datasets=order)
        latex = Report(runs, options).render("latex")
    write_table(path := grid.output / grid.name / "table.tex", latex)
    if options.intervals is None and not any(run.sampled for run in runs):
        options = replace(options, intervals=False)
    print(f"\n{Report(runs, options, published).render('text')}")
    print(f"Wrote {path}. For other tables: ctpt report {shlex.quote(str(path.parent))}")
