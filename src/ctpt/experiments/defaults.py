"""A run's settings against those that its method has when no option is given."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from ctpt.errors import InputError
from ctpt.experiments.identity import as_stored
from ctpt.methods.alignment import Align, tuning_settings
from ctpt.methods.registry import resolve
from ctpt.methods.settings import PHOTO

_WHOLE_TEST = {"split": "test", "subsample_classes": "all"}


def source_of(settings: dict[str, Any]) -> str:
    """The name by which methods know the data set, whatever title the user gave it."""
    return settings.get("source", settings["dataset"])


def usual_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """For flat settings, as a `Run` has them."""
    dataset, usual = source_of(settings), _WHOLE_TEST | {"prompt": list(PHOTO)}
    if "defaults" in settings:  # a user's method, which need not be registered here
        return usual | settings["defaults"]
    if "align.weight" in settings:
        align = {f"align.{key}": value for key, value in asdict(Align()).items()}
        return tuning_settings(dataset).describe() | align | usual
    with suppress(InputError):  # a trained prompt, or a method that is not registered here
        return usual | as_stored(resolve(settings.get("method", ""), dataset).describe())
    return usual if "checkpoint" in settings else usual | {"trained_on": settings["dataset"]}


def departures(settings: dict[str, Any]) -> dict[str, Any]:
    usual = usual_settings(settings)
    return {k: v for k, v in settings.items() if k != "seed" and v != usual.get(k, v)}
