"""A run folder for answers that another program gave, so that reports count them too."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import ctpt.datasets  # noqa: F401
from ctpt.calibration.metrics import Values, as_floats
from ctpt.checks import choose, integer, spelling
from ctpt.errors import InputError
from ctpt.experiments.data import known_source
from ctpt.experiments.evaluation import claimed
from ctpt.experiments.finished import SavedAnswers, finish
from ctpt.experiments.folder import RunFolder
from ctpt.experiments.identity import Settings, as_stored, image_hash
from ctpt.files import json_digest
from ctpt.model.loaders.catalogue import BACKBONES

_LOWEST = -104.0  # the logarithm of about the smallest fp32, in the place of that of 0


def save_run(
    folder: str | os.PathLike[str],
    log_probs: Values,
    labels: Values,
    *,
    method: str,
    dataset: str,
    backbone: str = "",
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    images: Sequence[str | os.PathLike[str]] | None = None,
    classes: Sequence[str] | None = None,
    subset: str = "all",
    split: str = "test",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a finished run from log-probabilities [N, C] and true labels [N]. Returns its results.

    Args:
        method, dataset, backbone: The names in tables. Benchmarks and backbones get ours.
        options: Whatever else decides the answers. Runs that differ here are different rows.
        images: The N files, by whose content paired tests match the images of two runs.
        subset: The classes that were tested: `"all"`, `"base"` or `"new"`.
        overwrite: Replace a run with other settings. One with the same is always replaced.
    """
    rows, truth = _checked(log_probs, labels)
    paths = _one_each("images", images, [""] * len(rows))
    names = _one_each("classes", classes, range(rows.shape[1]))
    settings: Settings = {
        "trainer": str(method),
        "external": True,
        "seed": integer("seed", seed, 0),
    }
    settings |= _data_settings(dataset, split, subset, truth)
    settings["backbone"] = {spelling(x): x for x in BACKBONES}.get(
        spelling(backbone), str(backbone)
    )
    settings["options"] = _plain(options or {})
    run = RunFolder(Path(folder).expanduser())
    with claimed(run, settings, names, overwrite):
        run.drop_answers()
        _write_answers(run, rows, truth, paths)
        details = {"settings": settings, "unreadable": []}
        return finish(run, SavedAnswers.read(run.path), details, {})[0]


def _checked(log_probs: Values, labels: Values) -> tuple[np.ndarray, np.ndarray]:
    try:
        rows, truth = as_floats(log_probs, rows=True), as_floats(labels)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"log_probs and labels must be arrays of numbers: {error}") from None
    if rows.ndim != 2 or rows.shape[1] < 2 or truth.shape != rows.shape[:1] or not len(rows):
        raise InputError(
            "log_probs must be [images, classes] and labels [images], got "
            f"{list(rows.shape)} and {list(truth.shape)}."
        )
    if (unknown := ~np.isin(truth, np.arange(rows.shape[1]))).any():
        raise InputError(
            f"labels must be from 0 to {rows.shape[1] - 1}, got {truth[unknown][0]:g}."
        )
    with np.errstate(invalid="ignore"):
        totals = np.logaddexp.reduce(rows, axis=1, keepdims=True)
    if not (np.abs(totals) < 0.02).all():  # which allows for bf16, and is false for NaN
        raise InputError(
            "log_probs must hold the logarithms of probabilities that sum to 1, and no NaN. "
            "For logits, give logits.log_softmax(-1)."
        )
    rows = np.nan_to_num(rows - totals, neginf=_LOWEST).astype(np.float32)
    return rows.clip(max=0), truth.astype(np.int64)


def _one_each(name: str, given: Sequence[Any] | None, default: Sequence[Any]) -> list[str]:
    if given is not None and len(given) != len(default):
        raise InputError(f"There are {len(given):,} {name}, but log_probs has {len(default):,}.")
    return list(map(str, default if given is None else given))


def _data_settings(dataset: str, split: str, subset: str, labels: np.ndarray) -> Settings:
    source = known_source(dataset)
    split = choose("split", split, ["train", "val", "test"])
    subset = choose("class subset", subset, ["all", "base", "new"])
    official = source and (split, subset) == ("test", "all") and source.official_size
    return {
        "dataset": source.name if source else str(dataset),
        "split": split,
        "limit": len(labels) if official and len(labels) < official else None,
        "subsample_classes": subset,
        "images": len(labels),
        "images_hash": json_digest(np.bincount(labels).tolist())[:16],
    }


def _plain(options: Mapping[str, Any]) -> Settings:
    try:
        return as_stored(dict(options))
    except (TypeError, ValueError) as error:
        raise InputError(f"options must hold only numbers, text and lists: {error}.") from None


def _write_answers(run: RunFolder, rows: np.ndarray, labels: np.ndarray, paths: list[str]) -> None:
    with run.journal().appending() as out:
        for index, (row, label, path) in enumerate(zip(rows, labels.tolist(), paths, strict=True)):
            record = {"index": index, "path": path, "label": label, "prediction": int(row.argmax())}
            record |= {"confidence": float(np.exp(row.max())), "atfd": None}
            out.append(record | {"image_hash": path and image_hash(path)}, row)
