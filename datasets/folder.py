"""Users' own data: a folder of class folders, or a CSV file of paths and labels."""

import csv
import os
from pathlib import Path

from ctpt.errors import InputError, MissingError
from ctpt.files import read_text
from ctpt.images.decode import has_image_extension, is_visible, list_images
from ctpt.model.openai import tokenize
from ctpt.split import Sample, Split

from .layout import listing

# For each split, the folders that can serve as it, best first.
_VAL = ("val", "valid", "validation")
_SPLITS = ("train", "test", *_VAL)
_SPLIT_FOLDERS = {"train": ("train",), "val": (*_VAL, "test"), "test": ("test", *_VAL)}


def read_folder(root: Path, which: str) -> Split:
    """`root/<class>/` serves as every split, unless there is `root/<split>/<class>/`."""
    if root.is_file():
        return _read_csv(root)
    if not root.is_dir():
        raise MissingError(f"No such folder: {root}")
    splits = {path.name.lower(): path for path in subfolders(root)}
    # "train" may well be a class. It is a split if it holds folders, and no images beside them.
    splits = {name: path for name, path in splits.items() if name in _SPLITS and _is_split(path)}
    chosen = next((splits[name] for name in _SPLIT_FOLDERS[which] if name in splits), None)
    if splits and chosen is None:
        raise MissingError(f"There is no {which} split: {listing(root)}")
    chosen, tops = chosen or root, list(splits.values()) or [root]
    classes = _classes({path.name for top in tops for path in subfolders(top)}, root)
    images = {name: list_images(chosen / name) for name in classes}
    bare = (name for name in classes if not images[name])
    empty = next((name for name in bare if not any(list_images(top / name) for top in tops)), None)
    if len(classes) < 2 or empty:
        raise MissingError(
            "Expected at least two class folders, each with images, as in cat/1.jpg and dog/1.jpg, "
            f"but {f'{empty}/ has none: ' if empty else ''}{listing(chosen)}"
        )
    return Split(classes, [Sample(p, y) for y, name in enumerate(classes) for p in images[name]])


def _is_split(folder: Path) -> bool:
    return bool(subfolders(folder)) and not any(map(has_image_extension, os.listdir(folder)))


def _classes(names: set[str], source: Path) -> list[str]:
    """The names in order. Two that CLIP reads alike would tie, and one could never be right."""
    seen: dict[tuple[int, ...], str] = {}
    for name in sorted(names):
        if (first := seen.setdefault(tuple(tokenize(name.replace("_", " "))), name)) != name:
            raise InputError(f"{source} spells one class as {first!r} and {name!r}. Choose one.")
    return sorted(names)


def subfolders(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.is_dir() and is_visible(path.name)]


def _read_csv(path: Path) -> Split:
    """Rows of an image's path, relative to the file, and its class name. A header is optional."""
    lines = read_text(path).split("\n")
    first = next((line for line in lines if set(line) & set(",;\t")), "")
    delimiter, rows = max(",;\t", key=first.count), []
    for number, text in enumerate(lines, start=1):  # one by one: no cell spans two lines
        if text.count('"') % 2:
            raise InputError(f"{path}, line {number}: a quotation mark is not closed.")
        (row,) = csv.reader([text], delimiter=delimiter, skipinitialspace=True)
        rows.append((number, [cell.strip() for cell in row]))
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
    labels = {
        name: label for label, name in enumerate(_classes({name for _, name in labelled}, path))
    }
    return Split(list(labels), [Sample(image, labels[name]) for image, name in labelled])


def _without_titles(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """The rows from the header `path, label` on, if no image comes before it."""
    for place, (_, cells) in enumerate(rows):
        if {"path", "label"} <= {cell.lower() for cell in cells}:
            return rows[place:]
        if any(map(has_image_extension, cells)):
            break
    return rows
