"""What runs share on disk: view features, and the gradients of the first step."""

import io
import os
import re
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ctpt.errors import InputError
from ctpt.files import atomic, json_digest, read_json, write_json
from ctpt.notes import note
from ctpt.paths import exists, is_file

FORMAT = 1  # Raise it if the same settings give other views or features, beyond rounding.
GRADIENTS_FORMAT = 1
_SETTINGS = "cache.json"
_STORE_NAME = re.compile("[0-9a-f]{24}")


def cache_folder(choice: bool | str | os.PathLike[str] | None) -> Path | None:
    """No folder for `False`, the default one for `True`, or the one given."""
    if choice is True:
        choice = os.environ.get("CTPT_CACHE") or "~/.cache/ctpt/features"
    if not choice:
        return None
    if not isinstance(choice, str | os.PathLike):
        raise InputError(f"cache must be True, False or a folder, got {choice!r}.")
    return Path(choice).expanduser()


@dataclass(frozen=True)
class CacheKey:
    """Everything that an image's features depend on, besides its pixels."""

    weights: str
    precision: str
    views: int
    augmix: bool
    seed: int
    format: int = FORMAT

    @property
    def folder_name(self) -> str:
        return _folder_name(asdict(self))


class Store:
    """A folder of arrays, each in a file that is named by a hash."""

    content: str
    suffix: str

    def __init__(self, folder: Path, about: dict[str, Any] | None = None) -> None:
        self.folder = folder
        self._unwritten = about  # nothing is written until there is an array to keep
        self._writable = True

    @classmethod
    def all_in(cls, root: Path) -> list[Self]:
        """A locked folder is an error here, where a glob would pass over it."""
        folders = sorted(root.iterdir()) if exists(root) else []
        named = (folder for folder in folders if _STORE_NAME.fullmatch(folder.name))
        return [cls(folder) for folder in named if is_file(folder / _SETTINGS)]

    def settings(self) -> dict[str, Any]:
        """Empty if the file is damaged. The folder's name is what finds the features."""
        try:
            settings = read_json(self.folder / _SETTINGS)
        except InputError, OSError:
            return {}
        return settings if isinstance(settings, dict) else {}

    def entries(self) -> list[Path]:
        return list(self.folder.glob(f"??/[!.]*{self.suffix}"))

    def _write(self, digest: str, save: Callable[[Path], None]) -> None:
        """A cache that is full or read-only takes no more, and still serves what it has."""
        if not self._writable:
            return
        try:
            path = self._path(digest)
            path.parent.mkdir(parents=True, exist_ok=True)
            if self._unwritten and not self.settings():
                write_json(self.folder / _SETTINGS, self._unwritten)
            self._unwritten = None
            with atomic(path, durable=False) as scratch:
                save(scratch)
        except OSError as error:
            self._writable = False
            note(f"No more {self.content} are cached. {error}")

    def _path(self, digest: str) -> Path:
        return self.folder / digest[:2] / f"{digest}{self.suffix}"


class FeatureStore(Store):
    """The view features of one key, by the hash of each image's pixels."""

    content, suffix = "features", ".npy"

    def __init__(self, folder: Path, about: dict[str, Any] | None = None) -> None:
        super().__init__(folder, about)
        self._larger: list[FeatureStore] = []  # whose first views are this store's
        self._views = (about or {}).get("views")

    @classmethod
    def open(cls, root: Path, key: CacheKey, backbone: str) -> FeatureStore:
        store = cls(root / key.folder_name, {"backbone": backbone, **asdict(key)})
        reachable = (cls(path.parent) for path in sorted(root.glob(f"*/{_SETTINGS}")))
        store._larger = [other for other in reachable if other._extends(key)]
        return store

    def get(self, digest: str) -> np.ndarray | None:
        """The features [V, D], from here or from a store of more views, if either has them."""
        found = (store._read(digest) for store in (self, *self._larger))
        return next((x[: self._views].copy() for x in found if x is not None), None)

    def put(self, digest: str, features: np.ndarray) -> None:
        if _are_unit(features):  # those of an overflow are not
            self._write(digest, lambda path: np.save(path, features))

    def _extends(self, key: CacheKey) -> bool:
        """Views are drawn in turn, so more of them start with fewer. The first is not random."""
        own = self.settings()
        free = ("views", "augmix", "seed") if key.views == 1 else ("views",)
        larger = replace(key, **{name: own[name] for name in free if name in own})
        return larger.folder_name == self.folder.name and larger.views > key.views

    def _read(self, digest: str) -> np.ndarray | None:
        """`None` if the file is absent or damaged."""
        try:
            features = np.load(self._path(digest), allow_pickle=False)
        except OSError, ValueError, EOFError:
            return None
        return features if _are_unit(features) else None


class GradientStore(Store):
    """The gradients [M, W] of one backbone's contexts. A zip's checksum tells a damaged one."""

    content, suffix = "gradients", ".npz"

    @classmethod
    def open(cls, root: Path, weights: str, precision: str, backbone: str) -> GradientStore:
        key = {"weights": weights, "precision": precision, "format": GRADIENTS_FORMAT}
        return cls(root / _folder_name(key), {"backbone": backbone, **key})

    def get(self, digest: str) -> np.ndarray | None:
        """`None` if the file is absent or damaged."""
        try:
            # Read to its end first, as only then is the checksum compared.
            with zipfile.ZipFile(self._path(digest)) as archive:
                return np.load(io.BytesIO(archive.read("gradient.npy")), allow_pickle=False)
        except Exception:  # a damaged zip fails with errors of many types
            return None

    def put(self, digest: str, gradient: np.ndarray) -> None:
        if np.isfinite(gradient).all():
            self._write(digest, lambda path: np.savez(path, gradient=gradient))


def _folder_name(key: dict[str, Any]) -> str:
    return json_digest(key)[:24]


def _are_unit(features: np.ndarray) -> bool:
    return features.ndim == 2 and np.allclose(np.linalg.norm(features, axis=1), 1, atol=1e-4)
