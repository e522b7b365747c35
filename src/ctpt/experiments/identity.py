"""A run's identity: all that decides its answers. Resuming, sweeps and reports compare it.

It is the `settings` of a run's folder, with the content of each test image in its predictions.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ctpt.files import file_digest, json_digest

type Settings = dict[str, Any]

# These vary between the seeds or the data sets of one row of a table.
OF_THE_DATA = (
    *("images", "images_hash", "classes", "classes_hash", "source", "descriptions"),
    *("train_images", "train_hash", "train_files", "val_files", "adapted_files"),
)

# Hashes that the first release did not record.
_ADDED_HASHES = {
    "code": "the method's code has changed, or it ran on another version of Python",
    "train_files": "the training images have changed",
    "val_files": "the validation images have changed",
    "adapted_files": "the images that the prompt was learned from have changed",
}


def as_stored(settings: Settings) -> Settings:
    """As it reads back from a file, where a tuple is a list."""
    return json.loads(json.dumps(settings))


def digest(settings: Settings) -> str:
    return json_digest(settings)[:16]


def differences(stored: Settings, wanted: Settings) -> list[str]:
    stored, wanted = as_stored(stored), as_stored(wanted)
    return [
        _ADDED_HASHES.get(key) or f"{key} was {before!r}, now {now!r}"
        for key in {**stored, **wanted}
        for key, before, now in _changes(key, stored.get(key), wanted.get(key))
    ]


def with_hashed_descriptions(settings: Settings) -> Settings:
    """A file of descriptions can hold megabytes, and each data set has its own."""
    prompt = settings.get("prompt", ())
    if not (described := [entry for entry in prompt if isinstance(entry, dict)]):
        return settings
    named = ["descriptions" if isinstance(entry, dict) else entry for entry in prompt]
    return settings | {"prompt": named, "descriptions": json_digest(described)[:16]}


def upgraded(stored: Settings, wanted: Settings, finished: bool) -> Settings:
    """The first release's settings, with the hashes that it lacked taken on trust.

    A finished run of a user's method is not trusted: nothing says which code gave its results.
    """
    trusted = wanted.keys() & _ADDED_HASHES.keys() - ({"code"} if finished else set())
    settings = {key: wanted[key] for key in trusted} | stored
    if str(stored.get("method")).rpartition("+")[2] in ("cots", "ecots"):
        views, keep = stored["views"], stored["keep"]
        counts = {max(1, min(views - 1, int(total * keep))) for total in (views, views - 1)}
        if len(counts) > 1:  # that release counted the centre crop among the views to keep
            settings["confident_views"] = max(counts)
    return settings


def without_seed(settings: Settings) -> Settings:
    """What the runs that are averaged in one cell of a table share."""
    return {k: v for k, v in settings.items() if k not in ("seed", *OF_THE_DATA)}


def image_hash(path: str) -> str:
    """Empty for a file that cannot be opened."""
    try:
        return file_digest(Path(path))[:16]
    except OSError:
        return ""


def images_digest(hashes: Iterable[str]) -> str:
    return json_digest(list(hashes))[:16]


def _changes(key: str, before: Any, now: Any) -> list[tuple[str, Any, Any]]:
    if not (isinstance(before, dict) and isinstance(now, dict)):
        return [] if before == now else [(key, before, now)]
    inner = (_changes(f"{key}.{k}", before.get(k), now.get(k)) for k in {**before, **now})
    return [change for changes in inner for change in changes]
