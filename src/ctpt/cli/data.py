"""Download benchmarks into CoOp's layout, or check the ones that you have.

ctpt data get cars pets --root /datasets
ctpt data check --root /datasets
"""

import argparse
import os
import sys
from pathlib import Path

lazy from tabulate import tabulate

from ctpt.checks import choose
from ctpt.errors import CtptError, InputError, MissingError
from ctpt.paths import is_dir
lazy from ctpt.datasets.benchmarks import BENCHMARKS
lazy from ctpt.datasets.layout import Benchmark
lazy from ctpt.datasets.verify import is_absent, verify
lazy from ctpt.experiments.downloads import advice, benchmark_named, get

AFTER_INTERRUPT = "Run the same command again to go on from here."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["get", "check"])
    parser.add_argument("names", nargs="*", default=[], metavar="NAME", help="cars ..., or all")
    parser.add_argument("--root", help="the folder that holds the data sets (default: $DATA, or .)")


def main(args: argparse.Namespace) -> int:
    root = Path(args.root or os.environ.get("DATA", "")).expanduser().absolute()
    if args.action == "check":
        return _check(_benchmarks(args.names or ["all"]), root, named=bool(args.names))
    if not args.names:
        raise InputError("Name the benchmarks to get, as in `ctpt data get cars`, or `all`.")
    failures = 0
    for benchmark in _benchmarks(args.names):
        try:
            _get(benchmark, root)
        except CtptError as error:
            print(f"ctpt: error: {error}", file=sys.stderr)
            failures += 1
    return int(failures > 0)


def _benchmarks(names: list[str]) -> list[Benchmark]:
    by_name = {benchmark.aliases.split()[0]: benchmark for benchmark in BENCHMARKS.values()}
    if "all" in map(str.lower, names):
        return list(by_name.values())
    found = (benchmark_named(name) or by_name[choose("benchmark", name, by_name)] for name in names)
    return list(dict.fromkeys(found))


def _get(benchmark: Benchmark, root: Path) -> None:
    if is_absent(benchmark, root):
        get(benchmark, root)
    elif problems := verify(benchmark, root).problems:
        refusal = f"{root} holds a part of {benchmark.name}. Move it away to download it afresh."
        raise InputError("\n".join([refusal, *problems]))
    else:
        print(f"{benchmark.name} is already in {root}")


def _check(benchmarks: list[Benchmark], root: Path, named: bool) -> int:
    if not is_dir(root):
        raise MissingError(f"No such folder: {root}")
    rows, problems = [], []
    for benchmark in benchmarks:
        if is_absent(benchmark, root):
            rows.append([benchmark.name, "absent", "", "", ""])
            problems += [f"{benchmark.name} is absent. {advice(benchmark, root)}"] * named
            continue
        found = verify(benchmark, root)
        faults = list(found.problems)
        if found.official_split is False:
            faults.append(f"{benchmark.name}: {benchmark.split_file} is not the official file.")
        pairs = [(found.classes, benchmark.classes), (found.images, benchmark.test_images)]
        counts = ["" if have is None else f"{have:,} of {want:,}" for have, want in pairs]
        split = {True: "official", False: "differs", None: "no hash known"}[found.official_split]
        status = "differs" if faults else "ok"
        rows.append([benchmark.name, status, *counts, split if found.classes else ""])
        problems += faults
    if not named and all(row[1] == "absent" for row in rows):
        problems.append(f"{root} holds no benchmark. Give the folder above them as --root.")
    print(tabulate(rows, ["benchmark", "status", "classes", "test images", "split file"]))
    for problem in problems:
        print(problem, file=sys.stderr)
    return int(bool(problems))
