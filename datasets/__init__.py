"""The 15 benchmarks, a user's own folder or CSV file, and the demo. Importing registers them."""

from pathlib import Path

from ctpt.experiments.data import DataSource, register_source

from .benchmarks import BENCHMARKS
from .folder import read_folder

DEMO = Path(__file__).with_name("demo")

register_source(DataSource("Demo", ("demo",), lambda _, which: read_folder(DEMO, which)))
register_source(DataSource("Folder", ("folder",), read_folder))
for benchmark in BENCHMARKS.values():
    register_source(benchmark.source())
