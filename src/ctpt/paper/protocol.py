"""Which published row a run's settings match."""

from typing import Any

from ctpt.experiments.defaults import departures
from ctpt.paper.published import PROMPTS, figures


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
