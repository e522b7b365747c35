"""Readers of the benchmarks whose splits are listed in files."""

import os
from pathlib import Path

from ctpt.errors import InputError
from ctpt.files import read_json, read_lines
from ctpt.split import Sample, Split

from .layout import Benchmark

SPLITS = ("train", "val", "test")


def read_zhou(benchmark: Benchmark, root: Path, which: str) -> Split:
    classes, images = _read_split_file(benchmark, root, which)
    return Split(classes, _locate(benchmark, root, images))


def _read_split_file(
    benchmark: Benchmark, root: Path, which: str
) -> tuple[list[str], list[tuple[str, int]]]:
    """CoOp's split file, which is also the one source of the class names."""
    path = benchmark.require_file(root, benchmark.split_file)
    content = read_json(path)
    try:
        rows = {
            split: [(os.fspath(image), int(y), name.strip()) for image, y, name in content[split]]
            for split in SPLITS
            if split == which or split in content
        }
    except AttributeError, KeyError, TypeError, ValueError:
        raise InputError(f"{path} must map {which!r} to rows of [path, label, name].") from None
    names: dict[int, str] = {}
    for _, label, name in (row for split in rows.values() for row in split):
        if names.setdefault(label, name) != name:
            raise InputError(f"{path} calls label {label} both {names[label]!r} and {name!r}.")
    if gaps := set(range(len(names))) - set(names):
        raise InputError(f"{path} has no image with label {min(gaps)}; labels must count from 0.")
    images = [(image, label) for image, label, _ in rows[which]]
    return [names[label] for label in range(len(names))], images


def zhou_classes(benchmark: Benchmark, root: Path) -> list[str]:
    return _read_split_file(benchmark, root, "test")[0]


def aircraft_classes(benchmark: Benchmark, root: Path) -> list[str]:
    return read_lines(benchmark.require_file(root, "variants.txt"))


def read_aircraft(benchmark: Benchmark, root: Path, which: str) -> Split:
    classes = aircraft_classes(benchmark, root)
    path = benchmark.require_file(root, f"images_variant_{which}.txt")
    images = []
    for line in read_lines(path):
        image, _, name = line.partition(" ")
        if name not in classes:
            raise InputError(f"{path}: the line {line!r} names no class of variants.txt.")
        images.append((f"{image}.jpg", classes.index(name)))
    return Split(classes, _locate(benchmark, root, images))


def _locate(benchmark: Benchmark, root: Path, images: list[tuple[str, int]]) -> list[Sample]:
    """The samples, under whichever layout's folder holds them."""
    if not images:
        return []
    for folder in map(str, benchmark.image_folders(root)):
        samples = [Sample(os.path.join(folder, image), label) for image, label in images]
        if any(os.path.isfile(sample.path) for sample in samples):
            return samples
    raise benchmark.missing(root, f"no image is there, such as {benchmark.images}/{images[0][0]}")
