"""Extracting a zip file that we do not trust."""

import stat
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from ctpt.errors import InputError
from ctpt.images.listing import has_image_extension, is_visible
from ctpt.progress import progress

from .transfer import require_space


def unpack(archive: Path, folder: Path) -> None:
    """Extract images and lists only. CoOp's loaders would run any pickle that came with them."""
    try:
        with zipfile.ZipFile(archive) as content:
            for entry in content.infolist():
                _refuse_escape(entry)
            wanted = [entry for entry in content.infolist() if _is_wanted(entry)]
            require_space(folder, sum(entry.file_size for entry in wanted), "Unpacking")
            for entry in progress(wanted, "Unpacking", unit="file"):
                content.extract(entry, folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        archive.unlink()
        raise InputError(f"The archive cannot be unpacked ({error}), and was deleted.") from None


def _refuse_escape(entry: zipfile.ZipInfo) -> None:
    path = PureWindowsPath(entry.filename)  # which knows both separators, and drives
    if path.anchor or ".." in path.parts:
        raise zipfile.BadZipFile(f"{entry.filename!r} lies outside its folder")
    if stat.S_ISLNK(entry.external_attr >> 16):
        raise zipfile.BadZipFile(f"{entry.filename!r} is a link")


def _is_wanted(entry: zipfile.ZipInfo) -> bool:
    name = entry.filename
    is_data = has_image_extension(name) or name.lower().endswith((".json", ".txt"))
    return is_data and all(map(is_visible, PureWindowsPath(name).parts))
