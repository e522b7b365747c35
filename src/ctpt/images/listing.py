"""Finding the images below a folder, each one once."""

import os
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ctpt.errors import ImageError
from ctpt.notes import note

EXTENSIONS = {
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
}


@dataclass
class Contents:
    """The visible files below a folder."""

    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # files without an image's extension
    unlisted: list[str] = field(default_factory=list)  # folders that could not be listed

    def entries(self) -> list[str]:
        """The images and the unlisted folders, which then fail as an unreadable image does."""
        return sorted(self.images + self.unlisted)


def scan(folder: Path) -> Contents:
    """What lies below `folder`. No folder is entered twice, and no link is followed upwards."""
    contents, visited = Contents(), set()
    queue = deque([str(folder)])
    while queue:
        parent = queue.popleft()
        if (real := os.path.realpath(parent)) in visited:
            continue
        visited.add(real)
        for inner in _list_into(contents, parent):
            if not os.path.islink(inner):
                queue.appendleft(inner)
            elif not leads_up(Path(inner)):
                queue.append(inner)  # Links wait, so that a folder is found under its own name.
    return contents


def _list_into(contents: Contents, folder: str) -> list[str]:
    """Add the files of `folder` to `contents`, and return its folders."""
    try:
        with os.scandir(folder) as found:
            entries = [entry for entry in found if is_visible(entry.name)]
        if entries:
            os.lstat(entries[0].path)  # A folder may show its names, but deny the way to them.
    except OSError:
        contents.unlisted.append(folder)
        return []
    folders = []
    for entry in entries:
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
            folders.append(entry.path)
        elif has_image_extension(entry.name):
            contents.images.append(entry.path)
        else:
            contents.others.append(entry.path)
    return sorted(folders)


def can_list(folder: str) -> bool:
    _list_into(contents := Contents(), folder)
    return not contents.unlisted


def leads_up(link: Path) -> bool:
    """Whether `link` leads to a folder that it lies in."""
    target, above = link.resolve(), Path(os.path.abspath(link)).parents
    return any(folder.resolve().is_relative_to(target) for folder in above)


def list_images(folder: Path) -> list[str]:
    """Every image below `folder`, sorted. A folder that cannot be listed is an error."""
    contents = scan(folder)
    if contents.unlisted:
        raise unlisted_error(contents.unlisted[0])
    return sorted(contents.images)


def unlisted_error(folder: object) -> ImageError:
    return ImageError(f"Cannot list the folder {folder}. Check its permissions.")


def subfolders(folder: Path) -> list[Path]:
    """The visible folders in `folder`, sorted, without links that lead back up."""
    try:
        paths = [folder / name for name in sorted(os.listdir(folder)) if is_visible(name)]
    except PermissionError:
        raise unlisted_error(folder) from None
    folders = filter(os.path.isdir, paths)
    return [path for path in folders if not (path.is_symlink() and leads_up(path))]


def once_each(paths: Sequence[str]) -> list[str]:
    """`paths` without those that lead to an earlier one's file. A file wins over a link to it."""
    real_folder = cache(os.path.realpath)  # Resolving every file's whole path is slow.
    links = set(filter(os.path.islink, paths))
    places: dict[str, int] = {}
    for place in sorted(range(len(paths)), key=lambda place: paths[place] in links):
        folder, name = os.path.split(paths[place])
        real = os.path.join(real_folder(folder), name)
        places.setdefault(os.path.realpath(real) if paths[place] in links else real, place)
    if repeats := sorted(set(range(len(paths))) - set(places.values())):
        note(f"Passed over {count(len(repeats), 'repeated image')}, such as {paths[repeats[0]]}")
    return [paths[place] for place in sorted(places.values())]


def by_extension(files: Iterable[str]) -> str:
    """Such as `3 files (2 .dng, 1 .txt)`."""
    counts = Counter(os.path.splitext(file)[1].lower() or "without extension" for file in files)
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return f"{count(counts.total(), 'file')} ({', '.join(f'{n:,} {kind}' for kind, n in ranked)})"


def note_other_files(files: Sequence[str], folder: Path) -> None:
    if files:
        note(f"Passed over {by_extension(files)} in {folder}, for lack of an image's extension.")


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def has_image_extension(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in EXTENSIONS


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "__pycache__", "@eaDir")
