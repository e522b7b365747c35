"""Fit a temperature on one finished run, and apply it to others without running them again.

  ctpt temperature output/imagenet/TPT/vit_b16/seed0 output/*/TPT/vit_b16/seed0

Each scaled run is a finished run of its own, here in output/*/TPT/vit_b16,temperature/seed0.
"""

import argparse
import re
from pathlib import Path

from ctpt.errors import InputError
lazy from ctpt.experiments.folder import RunFolder
lazy from ctpt.experiments.scaling import fit_run, scale_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", type=Path, metavar="FIT_RUN", help="the run whose labels are used")
    parser.add_argument("runs", type=Path, nargs="*", default=[], metavar="RUN", help="to scale")
    parser.add_argument("--output-dir", type=Path, help="where a single scaled run goes")
    parser.add_argument("--overwrite", action="store_true", help="replace other runs there")


def main(args: argparse.Namespace) -> None:
    runs = [run.expanduser() for run in args.runs]
    if args.output_dir and len(runs) != 1:
        raise InputError(f"--output-dir takes one run to scale, got {len(runs)}.")
    errors = [RunFolder(run).results()["ece"] for run in runs]
    temperature, fitted = fit_run(args.fit.expanduser())
    print(f"Temperature: {temperature:.4f}")
    for run, before in zip(runs, errors, strict=True):
        target = args.output_dir.expanduser() if args.output_dir else _scaled_folder(run)
        after = scale_run(run, target, temperature, fitted, args.overwrite)["ece"]
        print(f"ECE {before:.2f}% -> {after:.2f}%, in {target}")


def _scaled_folder(run: Path) -> Path:
    """Never among the seeds of `run`, whose folders get averaged."""
    run = run.resolve()
    if re.fullmatch(r"seed\d+", run.name):
        return run.parent.with_name(f"{run.parent.name},temperature") / run.name
    return run.with_name(f"{run.name},temperature")
