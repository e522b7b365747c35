"""The 15 benchmarks, a user's own folder or CSV file, and the demo. Importing registers them."""

from pathlib import Path

from ctpt.experiments.data import DataSource, register_source
from ctpt.split import Split

from .benchmarks import BENCHMARKS
from .folder import read_folder

DEMO = Path(__file__).with_name("demo")


def _read_demo(_: Path, which: str, names: str = "") -> Split:
    return read_folder(DEMO, which, names)


register_source(DataSource("Demo", ("demo",), _read_demo, read_named=_read_demo))
register_source(DataSource("Folder", ("folder",), read_folder, read_named=read_folder))
for benchmark in BENCHMARKS.values():
    register_source(benchmark.source())
