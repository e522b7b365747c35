"""Downloading a benchmark for a command, and offering to when one is missing."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ctpt import ranks
from ctpt.datasets.benchmarks import BENCHMARKS
from ctpt.datasets.install import archive_of, install
from ctpt.datasets.layout import Benchmark
from ctpt.datasets.transfer import address, in_units, locate
from ctpt.datasets.verify import is_absent
from ctpt.errors import MissingError
from ctpt.experiments.data import known_source


def benchmark_named(name: str) -> Benchmark | None:
    source = known_source(name)
    return BENCHMARKS.get(source.name) if source else None


def get(benchmark: Benchmark, root: Path, ask: bool = False) -> None:
    """State the size and the source, then download."""
    remote = locate(archive_of(benchmark, root))
    target = root / benchmark.home
    print(
        f"{benchmark.name}: {in_units(remote.size)} from {remote.url}\n  into {target}", flush=True
    )
    if ask and not _agrees():
        raise MissingError(f"{benchmark.name} was not downloaded. {advice(benchmark, root)}")
    findings = install(benchmark, remote, root)
    print(
        f"{benchmark.name} is ready: {findings.classes} classes, {findings.images:,} test images."
    )
    if findings.official_split is False:
        print(f"Note: {benchmark.split_file} is not byte for byte the official file.")


def advice(benchmark: Benchmark, root: Path) -> str:
    """How to get a benchmark, without touching the network."""
    command = shlex.join(["ctpt", "data", "get", benchmark.aliases.split()[0], "--root", str(root)])
    try:
        archive = archive_of(benchmark, root)
    except MissingError:
        return f"For the steps to get it, run: {command}"
    size = in_units(archive.size) if archive.size else "it"
    return f"To download {size} from {address(archive)}, run: {command}"


def absent_benchmark(cfg: Any) -> tuple[Benchmark, Path] | None:
    """The configured benchmark and its root, if nothing of it is there."""
    benchmark, root = benchmark_named(cfg.DATASET.NAME), Path(cfg.DATASET.ROOT).expanduser()
    return (benchmark, root.absolute()) if benchmark and is_absent(benchmark, root) else None


def with_data[T](cfg: Any, build: Callable[[Any], T], download: bool, ask: bool = True) -> T:
    """`build(cfg)`, tried again after a download if the benchmark is absent and the user agrees."""
    absent = absent_benchmark(cfg)
    try:
        return build(cfg)
    except FileNotFoundError as error:
        if absent is None:
            raise
        if not (download or (ask and _on_terminal())):
            raise MissingError(f"{error}\n{advice(*absent)}") from None
    ranks.on_first(lambda: get(*absent, ask=not download))
    return build(cfg)


def _on_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty() and ranks.count() == 1


def _agrees() -> bool:
    print("It is not there yet. Download it? [y/N] ", end="", flush=True)  # `input` uses stderr
    return sys.stdin.readline().strip().lower() in ("y", "yes")
