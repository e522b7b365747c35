"""The finished runs in a tree of folders."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ctpt.calibration.uncertainty import ece_floor, ece_interval
from ctpt.errors import CtptError, InputError, MissingError
from ctpt.experiments.folder import RECIPES, RunFolder, read_versioned
from ctpt.files import write_json

_RECIPES_FORMAT = 1


@dataclass(frozen=True, eq=False)
class Run:
    path: Path
    results: dict[str, Any]
    settings: dict[str, Any]  # flat: `optim.lr`

    @classmethod
    def read(cls, path: Path) -> "Run":
        results = RunFolder(path).results()
        settings = results.get("settings")
        if not (isinstance(settings, dict) and {"trainer", "dataset"} <= settings.keys()):
            raise InputError(f"{path} has a results.json without settings.")
        # Data sets with equal file names are told apart by their content.
        settings = settings | {
            "images_hash": f"{settings.get('images_hash')}{results.get('images_digest', '')}"
        }
        return cls(path, results, dict(_flatten(settings | read_recipes(path))))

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
    def chance(self) -> dict[str, float]:
        """ECE's interval and floor, in percent. Empty if the predictions are not all there."""
        try:
            records = RunFolder(self.path).journal().records()
            pairs = [(r["confidence"], r["prediction"] == r["label"]) for r in records]
        except CtptError:
            return {}
        if len(pairs) != self.results.get("n"):
            return {}
        confidence, correct = np.array(pairs).T
        values = (*ece_interval(confidence, correct), ece_floor(confidence))
        names = ("ece_low", "ece_high", "ece_floor")
        return {name: 100 * value for name, value in zip(names, values, strict=True)}


def find_runs(tops: Iterable[Path]) -> tuple[list[Run], list[str]]:
    """The runs below `tops`, and a note on each folder that had to be left out."""
    runs, notes, seen = [], [], set()
    for top in tops:
        if not top.is_dir():
            raise MissingError(f"No such folder: {top}")
        for parent, folders, files in os.walk(top, followlinks=True):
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
            elif "predictions.jsonl" in files or (path / "shards").is_dir():
                notes.append(f"Left out: {path} is not finished.")
    return runs, notes


def write_recipes(path: Path, recipes: dict[str, str]) -> None:
    """A prompt that is trained anew for each seed has another hash each time.

    `recipes` holds what reports compare in place of such hashes: how each file was made.
    """
    if recipes:
        write_json(path / RECIPES, {"format": _RECIPES_FORMAT, "recipes": recipes})


def read_recipes(path: Path) -> dict[str, str]:
    if not (path / RECIPES).is_file():
        return {}
    return read_versioned(path / RECIPES, _RECIPES_FORMAT).get("recipes", {})


def _flatten(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
