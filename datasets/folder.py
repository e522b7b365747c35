"""Users' own data: a folder of class folders, or a CSV file of paths and labels."""

import csv
import os
from pathlib import Path

from ctpt.errors import InputError, MissingError
from ctpt.files import read_text
from ctpt.split import Sample, Split
from ctpt.views.decode import has_image_extension, is_visible, list_images

from .layout import listing

# For each split, the folders that can serve as it, best first.
_VAL = ("val", "valid", "validation")
_SPLIT_FOLDERS = {"train": ("train",), "val": (*_VAL, "test"), "test": ("test", *_VAL)}


def read_folder(root: Path, which: str) -> Split:
    """`root/<class>/` serves as every split, unless there is `root/<split>/<class>/`."""
    if root.is_file():
        return _read_csv(root)
    if not root.is_dir():
        raise MissingError(f"No such folder: {root}")
    splits = {path.name.lower(): path for path in subfolders(root)}
    if splits and splits.keys() <= {"train", "test", *_VAL}:
        chosen = next((splits[name] for name in _SPLIT_FOLDERS[which] if name in splits), None)
        if chosen is None:
            raise MissingError(f"There is no {which} split: {listing(root)}")
        tops = list(splits.values())
    else:
        chosen, tops = root, [root]
    classes = sorted({path.name for top in tops for path in subfolders(top)})
    if len(classes) < 2:
        raise MissingError(
            "Expected at least two class folders, such as cat/1.jpg and dog/1.jpg, but "
            + listing(chosen)
        )
    images = (list_images(chosen / name) for name in classes)
    return Split(classes, [Sample(p, label) for label, paths in enumerate(images) for p in paths])


def subfolders(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.is_dir() and is_visible(path.name)]


def _read_csv(path: Path) -> Split:
    """Rows of an image's path, relative to the file, and its class name. A header is optional."""
    lines = read_text(path).splitlines(keepends=True)
    first = next((line for line in lines if set(line) & set(",;\t")), "")
    reader = csv.reader(lines, delimiter=max(",;\t", key=first.count), skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    rows = _without_titles([(line, cells) for line, cells in rows if any(cells)])
    header = [cell.lower() for cell in rows[0][1]] if rows else []
    named = "path" in header and "label" in header
    columns = (header.index("path"), header.index("label")) if named else (0, 1)
    width = len(header) if named else 2
    if named or not any(map(has_image_extension, header)):
        rows = rows[1:]
    labelled = []
    for line, cells in rows:
        if any(cells[width:]) or len(cells) <= max(columns) or not all(cells[i] for i in columns):
            raise InputError(f"{path}, line {line}: expected a path and a label, got {cells}.")
        image, name = (cells[i] for i in columns)
        labelled.append((os.path.abspath(path.parent / image.replace("\\", "/")), name))
    labels = {name: label for label, name in enumerate(sorted({name for _, name in labelled}))}
    return Split(list(labels), [Sample(image, labels[name]) for image, name in labelled])


def _without_titles(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """The rows from the header `path, label` on, if no image comes before it."""
    for place, (_, cells) in enumerate(rows):
        if {"path", "label"} <= {cell.lower() for cell in cells}:
            return rows[place:]
        if any(map(has_image_extension, cells)):
            break
    return rows
