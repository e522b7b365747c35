"""Where a benchmark's files may lie, and the error that shows it when they do not."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ctpt.errors import MissingError
from ctpt.experiments.data import DataSource
from ctpt.paths import is_dir, is_file
from ctpt.split import Split


@dataclass(frozen=True)
class Benchmark:
    name: str  # in Dassl's registry
    aliases: str  # separated by spaces; the first is the name of CoOp's YAML file
    classes: int
    test_images: int
    images: str  # CoOp's image folder, whose top folder also holds the split or name files
    tpt_images: str
    reader: Callable[[Benchmark, Path, str], Split]
    namer: Callable[[Benchmark, Path], list[str]]  # reads the class names without the images
    files: tuple[str, ...] = ()  # that the top folder needs, if not CoOp's split file
    val_is_test: bool = False
    test_only: bool = False

    @property
    def home(self) -> str:
        return self.images.split("/")[0]

    @property
    def split_file(self) -> str:
        return f"split_zhou_{self.name}.json"

    def source(self) -> DataSource:
        def read(root: Path, which: str) -> Split:
            return self.reader(self, root, which)

        aliases, flags = tuple(self.aliases.split()), (self.val_is_test, self.test_only)
        return DataSource(self.name, aliases, read, self.test_images, *flags)

    def image_folders(self, root: Path) -> list[Path]:
        """Those of CoOp's and TPT's image folders that exist."""
        folders = [root / self.images, root / self.tpt_images]
        return [folder for folder in folders if is_dir(folder)]

    def find_file(self, root: Path, name: str) -> Path | None:
        """A split or name file: in either layout's top folder, or where TPT's code keeps them."""
        folders = [root / self.home, root / self.tpt_images.split("/")[0]]
        folders += [root / "data_splits", Path("data/data_splits")]
        return next((folder / name for folder in folders if is_file(folder / name)), None)

    def require_file(self, root: Path, name: str) -> Path:
        if path := self.find_file(root, name):
            return path
        raise self.missing(root, f"{name} is missing")

    def missing(self, root: Path, problem: str) -> MissingError:
        """An error that shows the expected tree beside what is there."""
        inner = self.images.removeprefix(self.home).lstrip("/")
        entries = [f"{inner}/..." if inner else "...", *(self.files or [self.split_file])]
        tree = [f"  {root}/", f"    {self.home}/", *(f"      {entry}" for entry in entries)]
        chain = [root, root / self.home, *self.image_folders(root)[:1]]
        found = [f"  {listing(path)}" for path in dict.fromkeys(chain) if is_dir(path)]
        lines = [
            f"{self.name}: {problem}. Expected, with the root from DATA or --root:",
            *tree,
            f"(TPT's layout works too, with the images in {self.tpt_images}/.) Found:",
            *(found or [f"  no folder {root}"]),
        ]
        return MissingError("\n".join(lines))


def listing(folder: Path, most: int = 8) -> str:
    """A folder's first entries, on one line."""
    with os.scandir(folder) as entries:
        names = sorted(entry.name + "/" * entry.is_dir() for entry in entries)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return f"{folder}/ holds {', '.join(names[:most]) or 'nothing'}{more}"
