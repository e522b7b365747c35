"""Whether a user's folder holds splits or classes, and which folder is which split."""

import os
from contextlib import suppress
from pathlib import Path

from ctpt.checks import spelling
from ctpt.errors import ImageError, InputError, MissingError
from ctpt.images.listing import count, has_image_extension, is_visible, scan, subfolders
from ctpt.notes import note

from .layout import listing
from .split_words import serving, split_of

# Folders that hold images without saying what they show.
_CONTAINERS = {
    *("images", "imgs", "img", "jpegimages", "allimages", "annotations", "data", "dataset"),
    *("unlabeled", "unlabelled", "unsorted", "newfolder", "untitledfolder"),
}
_PLAIN_SPLITS = ("train", "test", "val", "valid", "validation")


def class_holders(root: Path, which: str) -> tuple[Path, list[Path]]:
    """The folder whose class folders serve as `which`, and those of all labelled splits."""
    splits = _split_folders(root)
    if not splits:
        return root, [root]
    labelled = {split: folder for split, folder in splits.items() if _has_labels(folder)}
    return _choose(root, which, splits, labelled), list(labelled.values())


def _split_folders(root: Path) -> dict[str, Path]:
    """The folder of each split, or none if `root` holds classes."""
    folders = subfolders(root)
    names = [path.name for path in folders]
    named = {path: split for path in folders if (split := split_of(path.name, names))}
    if not named:
        return {}
    if len(set(named.values())) == 1 and _are_classes(next(iter(named)), set(folders) - set(named)):
        return {}
    splits = {s: _best([path for path in named if named[path] == s]) for s in named.values()}
    unused = [path for path in folders if path not in splits.values() and not path.is_symlink()]
    left = [image for path in unused for image in scan(path).images] + _loose_images(root)
    if left:
        note(f"Passed over {count(len(left), 'image')} outside the splits, such as {min(left)}")
    return {split: _unwrapped(folder) for split, folder in splits.items()}


def _are_classes(named: Path, others: set[Path]) -> bool:
    """Whether the one folder with a split's name is a class like the others, as `train` may be."""
    other = next((path for path in sorted(others) if scan(path).entries()), None)
    if other and _has_labels(named) and not _loose_images(named):
        raise InputError(
            f"{named.parent} holds splits or classes? {named.name}/ looks like a split, and "
            f"{other.name}/ like a class. Give {named} itself, or move or rename it."
        )
    return other is not None


def _best(folders: list[Path]) -> Path:
    """The one of several folders for a split that has its plain name."""
    plain = [path for name in _PLAIN_SPLITS for path in folders if path.name.lower() == name]
    if len(folders) > 1 and not plain:
        raise InputError(f"{folders[0]} and {folders[1].name} name one split. Give one of them.")
    return (plain or folders)[0]


def _unwrapped(folder: Path) -> Path:
    """Archives often put a split one level down, as in `test/test/` or `test/images/`."""
    with suppress(ImageError):
        match subfolders(folder):
            case [only] if is_container(only.name) or only.name == folder.name:
                return _unwrapped(only)
    return folder


def is_container(name: str) -> bool:
    return spelling(name) in _CONTAINERS or (
        split_of(name) is not None and spelling(name) != "train"
    )


def _has_labels(folder: Path) -> bool:
    """A lone `unknown/` only wraps unlabelled images, for libraries that insist on a class."""
    try:
        return [path.name.lower() for path in subfolders(folder)] not in ([], ["unknown"])
    except ImageError:
        return False


def _choose(root: Path, which: str, splits: dict[str, Path], labelled: dict[str, Path]) -> Path:
    wanted, found = serving(which, splits), serving(which, labelled)
    if wanted is None:
        raise MissingError(f"There is no {which} split: {listing(root)}. Give one of its folders.")
    subfolders(splits[wanted])  # A split that cannot be listed is not one without labels.
    if found is None:
        raise InputError(
            f"{splits[wanted]}/ has no class folders, so its images have no labels. Classify "
            "them with `ctpt predict`, or give a labelled folder or a CSV file as the data set."
        )
    if found != wanted:
        note(f"{splits[wanted]}/ has no labels, so {labelled[found]}/ serves as the {which} split.")
    return labelled[found]


def _loose_images(folder: Path) -> list[str]:
    names = filter(is_visible, os.listdir(folder))
    return [str(folder / name) for name in names if has_image_extension(name)]
