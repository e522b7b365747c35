"""The files that a table names, with or without an extension, beside it or one level down."""

import os
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ctpt.delimited import Record
from ctpt.errors import ImageError, InputError
from ctpt.images.listing import has_image_extension, subfolders

from .split_words import split_of

SAMPLED_ROWS = 50


class ImageFinder:
    def __init__(self, table: Path) -> None:
        self._table = table
        self._by_stem: dict[str, dict[str, list[str]]] = {}

    def is_image(self, cell: str) -> bool:
        return has_image_extension(cell) or any(self._files(top, cell) for top in self._tops)

    def paths(self, rows: list[Record], column: int, split: str | None) -> list[str]:
        """Each row's file. One that is missing keeps the path that the row gives."""
        top = self._top([row.cell(column) for row in rows], split)
        paths = []
        for row in rows:
            files = self._files(top, row.cell(column)) or [_joined(top, row.cell(column))]
            if len(files) > 1:
                both = " and ".join(map(os.path.basename, files[:2]))
                raise InputError(f"{row.where} fits both {both}. Write the extension in the table.")
            paths.append(files[0])
        return paths

    @cached_property
    def _tops(self) -> list[Path]:
        with suppress(ImageError):
            return [self._table.parent, *subfolders(self._table.parent)]
        return [self._table.parent]

    def _top(self, cells: list[str], split: str | None) -> Path:
        """The one folder that all cells start from. `1.jpg` may be in `train/` and in `test/`."""
        home, sample = self._table.parent, cells[:SAMPLED_ROWS]
        if any(self._files(home, cell) for cell in cells):
            return home
        tops = [top for top in self._tops if any(self._files(top, cell) for cell in sample)]
        meant = split or split_of(self._table.stem.lower().replace("labels", ""))
        tops = [top for top in tops if meant and split_of(top.name) == meant] or tops
        if len(tops) > 1:
            raise InputError(
                f"{self._table} names images that are in {tops[0].name}/ and in {tops[1].name}/. "
                "Write the folder in each path, or move the table into the right one."
            )
        return tops[0] if tops else home

    def _files(self, top: Path, cell: str) -> list[str]:
        if os.path.isfile(path := _joined(top, cell)):
            return [path]
        folder, stem = os.path.split(path)
        if folder not in self._by_stem:
            self._by_stem[folder] = _images_by_stem(folder)
        return self._by_stem[folder].get(stem, []) if cell else []


def _joined(top: Path, cell: str) -> str:
    return os.path.abspath(os.path.join(top, cell.replace("\\", "/")))


def _images_by_stem(folder: str) -> dict[str, list[str]]:
    images = defaultdict(list)
    with suppress(OSError, ValueError):
        for name in sorted(filter(has_image_extension, os.listdir(folder))):
            images[os.path.splitext(name)[0]].append(os.path.join(folder, name))
    return images
