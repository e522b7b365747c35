"""Which published row a run's settings match."""

from collections.abc import Iterator, Sequence
from typing import Any

from ctpt.calibration.metrics import BINS
from ctpt.checks import spelling
from ctpt.experiments.defaults import departures
from ctpt.experiments.report import Report
from ctpt.paper.published import PROMPTS, figures


def published(settings: dict[str, Any], metric: str) -> float | None:
    """The paper's figure for this method, prompt, backbone and data set."""
    row = None if "source" in settings else _paper_row(settings)
    key = (str(settings.get("backbone")), *(row or ()), metric, settings["dataset"])
    return figures().get(key)


def why_unpublished(report: Report) -> Iterator[str]:
    """A reason for each row that has no published figure, and for ECE if the bins differ."""
    metrics = [spelling(metric) for metric in report.options.metrics]
    if "ece" in metrics and report.options.bins != BINS:
        yield f"No published ECE is shown, since the papers use {BINS} bins. Leave out --bins."
    quoted = [key[3] for key in figures() if spelling(key[3]) in metrics]
    for row in report.rows:
        cells = [runs[0].settings for runs in row.cells.values()]
        if not any(published(settings, metric) for settings in cells for metric in set(quoted)):
            yield f"No published figure for {row.label}: {_reason(cells, report.options.metrics)}."


def _reason(cells: list[dict[str, Any]], metrics: Sequence[str]) -> str:
    backbones, *_, datasets = map(set, zip(*figures(), strict=True))
    if cells[0].get("backbone") not in backbones:
        return f"the papers report only {' and '.join(sorted(backbones))}"
    known = [x for x in cells if x["dataset"] in datasets and "source" not in x]
    if not known:
        return "the papers report none of its data sets"
    if changed := sorted(departures(known[0]).keys() - {"prompt"}):
        return f"it differs from the papers in {' and '.join(changed)}"
    if any(published(settings, "accuracy") for settings in known):
        return f"the papers do not give its {' or '.join(metrics)}"
    return "the papers do not have this method with this prompt, on this backbone and data"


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
