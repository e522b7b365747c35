"""Run every row of one of the paper's tables, over its data sets, backbones and three seeds.

  1, 2        CLIP, TPT and C-TPT, alone and as ensembles: fine-grained sets, and shifts
  6, 7        the same from "an example of", and from "a photo of the cool"
  8           the same from CoOp's and CoCoOp's prompts
  9, 10       PromptAlign with and without C-TPT: fine-grained sets, and shifts
  16          CoOp trained with and without C-TPT
  swapprompt  CLIP, UPL, TPT and SwapPrompt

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
from typing import TYPE_CHECKING, Any

from ctpt.checks import choose, integer
from ctpt.cli.run import add_option_arguments, option_pairs
from ctpt.errors import InputError

if TYPE_CHECKING:
    from ctpt.experiments.grid import Grid, Variant
    from ctpt.experiments.sweep import Sweep

AFTER_INTERRUPT = "Run the same command again to go on from here."

_KEY = re.compile(r"[A-Z_]+(\.[A-Z_0-9]+)+|USE_CUDA|SEED|OUTPUT_DIR")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", help="1, 2, 6, 7, 8, 9, 10, 16 or swapprompt")
    add("--root", help="the folder that holds the data sets (default: $DATA)")
    add("--output-dir", type=Path, default=Path("output"), help="runs go in its folder table<N>")
    add("--datasets", nargs="+", metavar="NAME", help="benchmarks, folders or CSV files")
    add("--backbones", nargs="+", metavar="NAME", help="names or weights files")
    add("--seeds", nargs="+", default=["1", "2", "3"], metavar="N", help="default: 1 2 3")
    add("--rows", nargs="+", metavar="NAME", help="such as clip tpt ctpt; --dry-run lists them")
    add("--train-on", default="imagenet", metavar="NAME", help="where learned prompts are trained")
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
    pairs = _pairs(args)
    seeds = [integer("--seeds", int(s) if s.isdecimal() else s, 0) for s in args.seeds]

    from ctpt.experiments.sweep import Sweep
    from ctpt.paper.tables import TABLES

    name = f"table{args.table}" if args.table.isdecimal() else args.table
    table = TABLES[choose("table", name, TABLES)]
    grid = replace(
        table,
        variants=_rows(table, args.rows),
        datasets=args.datasets or table.datasets,
        backbones=args.backbones or table.backbones,
        seeds=seeds,
        options=pairs,
        root=args.root or os.environ.get("DATA", ""),
        output=args.output_dir.expanduser(),
        train_on=args.train_on,
        checkpoints=_checkpoints(table, args.checkpoint),
    )
    sweep = Sweep(grid, args.download, args.scratch_cache)
    if args.dry_run:
        jobs = (x for jobs in sweep.groups for job in jobs for x in (job.training, job) if x)
        print("\n".join(dict.fromkeys(str(job.folder) for job in jobs)))
        return 0
    return _conclude(sweep.run(), grid)


def _pairs(args: argparse.Namespace) -> dict[str, Any]:
    """The KEY VALUE pairs. A flag that takes a list has swallowed any that came after it."""
    for words in filter(None, (args.datasets, args.backbones, args.seeds, args.rows)):
        start = next((i for i, word in enumerate(words) if i and _KEY.fullmatch(word)), len(words))
        args.opts, words[start:] = args.opts + words[start:], []
    return option_pairs(args)


def _rows(table: "Grid", names: list[str] | None) -> list["Variant"]:
    known = [row.name for row in table.variants]
    wanted = {choose("row", name, known) for name in names or known}
    return [row for row in table.variants if row.name in wanted]


def _checkpoints(table: "Grid", given: list[str]) -> dict[str, str]:
    known = [row.start.name for row in table.variants if row.start]
    if given and not known:
        raise InputError("No row of this table starts from a checkpoint.")
    if wrong := [text for text in given if not text.partition("=")[2]]:
        raise InputError(f"--checkpoint takes NAME=PATH, as in {known[0]}=FILE, got {wrong[0]!r}.")
    return {choose("prompt", name, known): path for name, path in (x.split("=", 1) for x in given)}


def _conclude(sweep: "Sweep", grid: "Grid") -> int:
    from ctpt import ranks
    from ctpt.experiments.grouping import group
    from ctpt.experiments.report import Report
    from ctpt.experiments.runs import Run
    from ctpt.paper.protocol import published

    status = int(bool(sweep.failures) or not sweep.finished)
    folder = grid.output / grid.name
    if ranks.rank() > 0:
        return status
    if runs := [Run.read(path) for path in sweep.finished]:
        intervals = any(run.sampled for run in runs)
        print(f"\n{Report(group(runs)[0], grid.metrics, published, intervals).render('text')}")
        print(f"Runs: {len(runs) - sweep.skipped} new, {sweep.skipped} finished before.")
        print(
            f"For other formats: ctpt report {shlex.quote(str(folder))} --format latex", flush=True
        )
    for message, folders in sweep.failures.items():
        others = f" and {len(folders) - 1} more" if len(folders) > 1 else ""
        print(f"Failed: {folders[0]}{others}: {message}", file=sys.stderr)
    for title, reason in sweep.missing.items():
        print(f"Missing: {title}. {reason}", file=sys.stderr)
    return status
