"""A run's settings against the paper's: where they depart, and which published row they match."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from ctpt.errors import InputError
from ctpt.methods.promptalign import default_lr
from ctpt.methods.settings import Settings
from ctpt.paper.published import PROMPTS, figures

_WHOLE_TEST = {"split": "test", "subsample_classes": "all"}
_ALIGN = {"align.weight": 100, "align.keep": 0.1, "align.layer_from": 0, "align.layer_to": 3}


def usual_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """The values that this run's method has on this run's data set, if no option is given."""
    dataset, method = settings["dataset"], settings.get("method", "")
    usual = _WHOLE_TEST | {"prompt": PROMPTS["photo"]}
    if "align.weight" in settings:
        tuning = Settings.resolve(lr=default_lr(dataset), augmix=False, dataset=dataset)
        return asdict(tuning) | _ALIGN | usual
    with suppress(InputError):  # not a per-image method, or none that we know
        return asdict(Settings.resolve(method, dataset=dataset)) | usual
    return usual if "checkpoint" in settings else usual | {"trained_on": dataset}


def departures(settings: dict[str, Any]) -> dict[str, Any]:
    usual = usual_settings(settings)
    return {k: v for k, v in settings.items() if k != "seed" and v != usual.get(k, v)}


def published(settings: dict[str, Any], metric: str) -> float | None:
    """The paper's figure for this method, prompt, backbone and data set."""
    row = _paper_row(settings)
    key = (str(settings.get("backbone")), *(row or ()), metric, settings["dataset"])
    return figures().get(key)


def _paper_row(settings: dict[str, Any]) -> tuple[str, str] | None:
    changed, lam = departures(settings), settings.get("lam")
    prompt = changed.pop("prompt", PROMPTS["photo"])
    start = next((name for name, words in PROMPTS.items() if words == prompt), "")
    if "align.weight" in settings and changed in ({}, {"lam": 0}):
        row = "MaPLe", "align+ctpt" if lam else "align"
    elif settings["trainer"] == "CoOpCTPT" and settings.get("trained_on") == "ImageNet":
        row = "trained", {0: "coop", 1: "coop+ctpt"}.get(settings.get("lam", -1), "")
    elif "swap.views" in settings and not (lam or settings.get("swap.online_batch")):
        kind = (settings["swap.views"], bool(settings.get("swap.swap_weight")))
        row = start, {(1, False): "upl", (2, True): "swap"}.get(kind, "")
    else:
        row = start, str(settings.get("method"))
    unmatched = changed.keys() - {"lam"} if row[0] == "MaPLe" else changed.keys()
    return None if unmatched or "temperature" in settings else row
