"""The paper's tables, which are grid files like any other."""

from ctpt.experiments.grid_file import read_grid
from ctpt.experiments.setup import CONFIGS

TABLES = {path.stem: read_grid(path) for path in sorted(CONFIGS.glob("tables/*.yaml"))}
