"""Users' own data: a folder of class folders, with or without a level of splits above them."""

import os
from pathlib import Path

from ctpt.errors import InputError, MissingError
from ctpt.images.listing import count, note_other_files, once_each, scan, subfolders
from ctpt.names.labels import OPTION, name_labels
from ctpt.notes import note
from ctpt.paths import is_dir, is_file
from ctpt.split import Sample, Split

from .layout import listing
from .split_folders import class_holders, is_container
from .table import read_table


def read_folder(root: Path, which: str, names: str = "") -> Split:
    """`root/<class>/` serves as every split, unless there is `root/<split>/<class>/`.

    `names` is the value of `DATASET.CLASS_NAMES`.
    """
    if is_file(root):
        return read_table(root, which, names)
    if not is_dir(root):
        raise MissingError(f"No such folder: {root}")
    chosen, tops = class_holders(root, which)
    labels = sorted({path.name for top in tops for path in _class_folders(top)})
    images = _images_by_label(chosen, labels)
    _check_labels(images, chosen, tops)
    classes = name_labels(labels, names, root)
    _check_not_containers([label for label in labels if label not in classes.given], chosen)
    samples = [Sample(path, y) for label, y in classes.places.items() for path in images[label]]
    return Split(classes.names, samples)


def _class_folders(top: Path) -> list[Path]:
    """A link to the folder beside it is not one more class."""
    folders = subfolders(top)
    real = {path.resolve() for path in folders if not path.is_symlink()}
    return [path for path in folders if not (path.is_symlink() and path.resolve() in real)]


def _images_by_label(top: Path, labels: list[str]) -> dict[str, list[str]]:
    contents, prefix = scan(top), os.path.join(top, "")
    images: dict[str, list[str]] = {label: [] for label in labels}
    by_path = {path: path.removeprefix(prefix).split(os.sep)[0] for path in contents.entries()}
    for path in once_each([path for path, label in by_path.items() if label in images]):
        images[by_path[path]].append(path)
    if labels and (loose := [path for path, label in by_path.items() if label not in images]):
        note(f"Passed over {count(len(loose), 'image')} in no class folder, such as {loose[0]}")
    note_other_files([path for path in contents.others if os.path.dirname(path) != str(top)], top)
    return images


def _check_labels(images: dict[str, list[str]], chosen: Path, tops: list[Path]) -> None:
    """A class may lack images in one split, but not in all."""
    elsewhere = [top for top in tops if top != chosen]
    bare = (label for label in images if not images[label])
    empty = next((x for x in bare if not any(scan(top / x).images for top in elsewhere)), None)
    if len(images) < 2 or empty:
        raise MissingError(
            "Expected at least two class folders, each with images, as in cat/1.jpg and dog/1.jpg, "
            f"but {f'{empty}/ has none: ' if empty else ''}{listing(chosen)}"
        )


def _check_not_containers(labels: list[str], top: Path) -> None:
    if "invalid" in map(str.lower, labels):  # Then `valid` is a class, not a split.
        labels = [label for label in labels if label.lower() != "valid"]
    if label := next(filter(is_container, labels), None):
        raise InputError(
            f"{top}: {label}/ does not look like a class. Give the folder that holds the class "
            f"folders, or move this one away. If it is a class, name it: {OPTION} '{label}=name'."
        )
