"""A benchmark on disk against the official one: classes, test images and the split file."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ctpt.errors import CtptError
from ctpt.files import file_digest
from ctpt.paths import is_dir

from .layout import Benchmark
from .mirror import SPLIT_HASHES


@dataclass(frozen=True)
class Findings:
    classes: int | None = None
    images: int | None = None  # the test images that are there
    official_split: bool | None = None  # None where no hash is known
    problems: list[str] = field(default_factory=list)


def is_absent(benchmark: Benchmark, root: Path) -> bool:
    """Whether `root` holds nothing of the benchmark, in either layout."""
    folders = [root / benchmark.home, *benchmark.image_folders(root)]
    return not any(is_dir(folder) and any(folder.iterdir()) for folder in folders)


def verify(benchmark: Benchmark, root: Path) -> Findings:
    try:
        split = benchmark.reader(benchmark, root, "test")
    except CtptError as error:
        return Findings(problems=[str(error)])
    counts = [
        ("classes", len(split.classes), benchmark.classes),
        ("test images", len(split.samples), benchmark.test_images),
    ]
    problems = [
        f"{benchmark.name} has {found:,} {what}, not {expected:,}."
        for what, found, expected in counts
        if found != expected
    ]
    lost = [
        path for path, _ in split.samples if not (os.path.isfile(path) and os.path.getsize(path))
    ]
    if lost:
        problems.append(
            f"{benchmark.name}: {len(lost):,} test images are missing or empty, such as {lost[0]}"
        )
    present = len(split.samples) - len(lost)
    return Findings(len(split.classes), present, _has_official_split(benchmark, root), problems)


def _has_official_split(benchmark: Benchmark, root: Path) -> bool | None:
    if benchmark.name not in SPLIT_HASHES:
        return None
    path = benchmark.require_file(root, benchmark.split_file)
    return file_digest(path) == SPLIT_HASHES[benchmark.name]
