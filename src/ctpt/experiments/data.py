"""The splits that a config asks for, from the fork's data set class or from our readers."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any

from ctpt.checks import choose, spelling
from ctpt.errors import InputError, MissingError
from ctpt.experiments.hosts.choice import fork_dataset
from ctpt.files import json_digest
from ctpt.paths import is_dir
from ctpt.split import Sample, Split


@dataclass(frozen=True)
class DataSource:
    name: str
    aliases: tuple[str, ...]  # the first is the name of its YAML file
    read: Callable[[Path, str], Split]  # from a root, and "train", "val" or "test"
    official_size: int | None = None  # of a benchmark's test split
    val_is_test: bool = False  # then few-shot sampling leaves it whole
    test_only: bool = False  # CoOp ignores shots and class subsets for these
    read_named: Callable[[Path, str, str], Split] | None = None  # also takes DATASET.CLASS_NAMES


SOURCES: dict[str, DataSource] = {}


def register_source(source: DataSource) -> None:
    SOURCES[source.name] = source


def known_source(name: str) -> DataSource | None:
    """The data set that goes by `name`, in any case."""
    for source in SOURCES.values():
        if spelling(name) in map(spelling, (source.name, *source.aliases)):
            return source
    return None


def find_source(name: str) -> DataSource:
    by_alias = {alias: source for source in SOURCES.values() for alias in source.aliases}
    return known_source(name) or by_alias[choose("data set", name, by_alias)]


class Data:
    """One configured data set. A split is read when it is asked for, and nothing is written."""

    def __init__(self, cfg: Any) -> None:
        self._options = cfg.DATASET
        self._seed = max(0, cfg.SEED)
        self.root = Path(os.path.abspath(os.path.expanduser(cfg.DATASET.ROOT)))
        self.from_fork = fork_dataset(cfg)
        self._source = (known_source if self.from_fork else find_source)(cfg.DATASET.NAME)
        self.name: str = self._source.name if self._source else cfg.DATASET.NAME
        self.official_size = self._source.official_size if self._source else None
        self._names: str = cfg.DATASET.get("CLASS_NAMES", "")
        if self._names and (self.from_fork or not (self._source and self._source.read_named)):
            raise InputError(
                f"{self.name} has its own class names. Leave out DATASET.CLASS_NAMES, or give the "
                "folder of its images as the data set."
            )

    @property
    def is_benchmark(self) -> bool:
        return self.official_size is not None

    @cached_property
    def title(self) -> str:
        """What to call the data set in results."""
        usual = f"{self.name}-{self.root.name}" if self.name == "Folder" else self.name
        return self._options.TITLE or usual

    def split(self, which: str, limited: bool = False) -> Split:
        """The split `which`. `limited` applies `DATASET.LIMIT`."""
        which = choose("split", which, ["train", "val", "test"])
        split = self._fork_split(which) if self.from_fork else self._own_split(which)
        if limited and self._options.LIMIT >= 0:
            shared = self._options.LIMIT_SEED
            split = split.limit(self._options.LIMIT, shared if shared >= 0 else self._seed)
        if not split.samples:
            raise InputError(f"The {which} split of {self.title} has no images with these options.")
        if absent := [path for path, _ in split.samples if not self._is_there(path)]:
            raise MissingError(
                f"{len(absent):,} of {len(split.samples):,} {which} images of {self.title} are "
                f"missing, such as {absent[0]}"
            )
        return split

    def check_outside(self, output: Path) -> None:
        """Pictures that we write inside a user's folder would join its images."""
        out, root = output.expanduser().resolve(), self.root.resolve()
        if self.name == "Folder" and out.is_relative_to(root):
            raise InputError(
                f"{out} would become a class of {root}. Give an --output-dir outside it."
            )

    def describe(self, split: Split) -> dict[str, Any]:
        """What identifies `split` in a run's settings, wherever its root is mounted."""
        top = f"{self.root if is_dir(self.root) else self.root.parent}{os.sep}"
        shares_sample = self._options.LIMIT >= 0 and self._options.LIMIT_SEED >= 0
        return {
            "dataset": self.title,
            **({"source": self.name} if self._options.TITLE else {}),
            **({"limit_seed": self._options.LIMIT_SEED} if shares_sample else {}),
            "limit": self._options.LIMIT if self._options.LIMIT >= 0 else None,
            "subsample_classes": self._options.SUBSAMPLE_CLASSES,
            "images": len(split.samples),
            "images_hash": json_digest([(p.removeprefix(top), y) for p, y in split.samples])[:16],
            "classes": len(split.classes),
            "classes_hash": json_digest(split.classes)[:16],
        }

    def _is_there(self, path: str) -> bool:
        """In a user's data, a folder that could not be listed stands for its images."""
        return os.path.isfile(path) or (not self.is_benchmark and os.path.isdir(path))

    def _read(self, source: DataSource, which: str) -> Split:
        if source.read_named:
            return source.read_named(self.root, which, self._names)
        return source.read(self.root, which)

    def _own_split(self, which: str) -> Split:
        source, shots = self._source, self._options.NUM_SHOTS
        assert source is not None
        split = self._read(source, which)
        if source.test_only:
            return split
        if shots > 0 and (which == "train" or (which == "val" and not source.val_is_test)):
            rng = Random(self._seed)
            if which == "val":  # CoOp draws the train samples first, from the same generator
                self._read(source, "train").few_shot(shots, rng)
            split = split.few_shot(shots if which == "train" else min(shots, 4), rng)
        return split.subsample_classes(self._options.SUBSAMPLE_CLASSES)

    def _fork_split(self, which: str) -> Split:
        dataset = self.from_fork
        items = {"train": dataset.train_x, "val": dataset.val or dataset.test, "test": dataset.test}
        samples = [Sample(os.path.abspath(item.impath), item.label) for item in items[which]]
        labels = {label for _, label in samples} | set(range(dataset.num_classes))
        if unnamed := labels - set(dataset.lab2cname):
            raise InputError(f"{self.name} has no train image to name label {min(unnamed)}.")
        return Split([dataset.lab2cname[label] for label in sorted(labels)], samples)
