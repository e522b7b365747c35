"""The finished runs in a tree of folders."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ctpt.errors import CtptError, InputError, MissingError
from ctpt.experiments.folder import RECIPES, RunFolder, read_versioned
from ctpt.experiments.measures import Measures
from ctpt.files import write_json
from ctpt.mappings import flattened
from ctpt.paths import exists, is_dir, is_file

_RECIPES_FORMAT = 1
_EVALUATOR = "TEST.EVALUATOR Calibration"


@dataclass(frozen=True, eq=False)
class Run:
    path: Path
    results: dict[str, Any]
    settings: dict[str, Any]  # flat: `optim.lr`
    row: dict[str, Any]  # the `label` and the `place` that its grid gave it, if any

    @classmethod
    def read(cls, path: Path) -> Run:
        results = RunFolder(path).results()
        settings = results.get("settings")
        if not (isinstance(settings, dict) and {"trainer", "dataset"} <= settings.keys()):
            raise InputError(f"{path} has a results.json without settings.")
        # Data sets with equal file names are told apart by their content.
        settings = settings | {
            "images_hash": f"{settings.get('images_hash')}{results.get('images_digest', '')}"
        }
        flat = flattened(settings | read_recipes(path))
        if "defaults" in results:
            flat["defaults"] = results["defaults"]
        return cls(path, results, flat, _from_sweep(path, "row"))

    @property
    def sampled(self) -> bool:
        """Whether the figures come from a part of the split."""
        limit = self.settings.get("limit")
        cut = limit is not None and limit <= self.settings.get("images", limit)
        few = self.settings.get("split") == "val" and bool(self.settings.get("shots"))  # as in CoOp
        return cut or few or bool(self.results.get("unreadable"))

    @property
    def held_out(self) -> bool:
        """Whether no label of its images went into training or into a temperature."""
        if "seen_in" in self.results:
            return not self.results["seen_in"]
        settings = self.results["settings"]  # the first release recorded only the lists of images
        return settings.get("train_hash", "") != settings.get("images_hash")

    @cached_property
    def measures(self) -> Measures:
        return Measures(self.path, self.results)


def find_runs(tops: Iterable[Path]) -> tuple[list[Run], list[str]]:
    """The runs below `tops`, and a note on each folder that had to be left out."""
    runs, notes, seen = [], [], set()

    def unlisted(error: OSError) -> None:
        notes.append(f"Left out: cannot list {error.filename}: {error.strerror}.")

    for top in tops:
        if not is_dir(top):
            raise MissingError(f"No such folder: {top}")
        for parent, folders, files in os.walk(top, onerror=unlisted, followlinks=True):
            path = Path(parent)
            folders[:] = sorted(name for name in folders if name != "shards" and name[0] != ".")
            if path.resolve() in seen:
                folders.clear()
                continue
            seen.add(path.resolve())
            if "results.json" in files:
                try:
                    runs.append(Run.read(path))
                except CtptError as error:
                    notes.append(f"Left out: {error}")
            elif "predictions.jsonl" in files or is_dir(path / "shards"):
                notes.append(f"Left out: {path} is not finished.")
            elif "settings.json" not in files and _has_dassls_result(path / "log.txt"):
                notes.append(f"Left out: {path} has only a log. Test it with {_EVALUATOR}.")
    return runs, notes


def write_recipes(path: Path, recipes: dict[str, str], row: dict[str, Any] | None = None) -> None:
    """A prompt that is trained anew for each seed has another hash each time.

    `recipes` holds what reports compare in place of such hashes: how each file was made.
    """
    if recipes or row or exists(path / RECIPES):
        write_json(
            path / RECIPES, {"format": _RECIPES_FORMAT, "recipes": recipes, "row": row or {}}
        )


def read_recipes(path: Path) -> dict[str, str]:
    return _from_sweep(path, "recipes")


def _from_sweep(path: Path, key: str) -> dict[str, Any]:
    if not is_file(path / RECIPES):
        return {}
    return read_versioned(path / RECIPES, _RECIPES_FORMAT).get(key, {})


def _has_dassls_result(log: Path) -> bool:
    try:
        return b"=> result" in log.read_bytes()
    except OSError:
        return False
