"""The reliability diagram: accuracy against confidence, in ECE's bins."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ctpt.calibration.metrics import BINS, ece, equal_width_bins
from ctpt.calibration.scores import Scores
from ctpt.figures import literal, panels, save_figure


def save_reliability(path: Path, scores: Scores, title: str) -> None:
    """Write the PNG `path`, and a PDF beside it."""
    figure = Figure(figsize=(4, 4.7))  # fixed margins: a layout engine would double the time
    figure.subplots_adjust(0.15, 0.2, 0.96, 0.87)
    draw_reliability(axes := figure.subplots(), scores, title)
    figure.legend(*axes.get_legend_handles_labels(), loc="lower center", ncols=2, fontsize=8)
    save_figure(figure, path.with_suffix(""))


def side_by_side(runs: Sequence[tuple[str, Scores]], count: int = BINS) -> Figure:
    """A diagram for each title and its scores, with `count` bins."""
    figure, all_axes = panels(len(runs), 3 if len(runs) % 3 == 0 else 4, (3.4, 3.8))
    for axes, (title, scores) in zip(all_axes, runs, strict=True):
        draw_reliability(axes, scores, title, count)
    entries, columns = all_axes[0].get_legend_handles_labels(), 4 if len(runs) > 1 else 2
    figure.legend(*entries, loc="outside lower center", ncols=columns, fontsize=8)
    return figure


def bin_rows(runs: Sequence[tuple[str, Scores]], count: int = BINS) -> list[dict[str, Any]]:
    """The numbers in those diagrams, as fractions: a row for each bin that holds an image."""
    return [
        {"run": title, "low": place / count, "high": (place + 1) / count}
        | {name: float(values[place]) for name, values in bins._asdict().items()}
        for title, scores in runs
        for bins in [equal_width_bins(scores.confidence, scores.correct, count)]
        for place in np.flatnonzero(bins.share).tolist()
    ]


def draw_reliability(axes: Axes, scores: Scores, title: str, count: int = BINS) -> None:
    confidence, correct = scores.confidence, scores.correct
    bins = equal_width_bins(confidence, correct, count)
    centres, width = (np.arange(count) + 0.5) / count, 1 / count
    gaps = bins.confidence - bins.accuracy
    axes.bar(centres, bins.accuracy, width, color="#4477aa", edgecolor="white", label="Accuracy")
    kinds = (("Over-confident", gaps > 0, "#f6b2bb"), ("Under-confident", gaps < 0, "#a5c4e4"))
    for label, chosen, colour in kinds:
        heights = gaps * chosen
        axes.bar(centres, heights, width, bins.accuracy, color=colour, ec="white", label=label)
    axes.plot(centres, bins.share, ".", color="black", label="Share of images")
    axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Confidence", ylabel="Accuracy")
    figures = f"Accuracy {correct.mean():.1%}, ECE {ece(confidence, correct, count):.2%}"
    axes.set_title(f"{literal(textwrap.fill(title, 36))}\n{figures}", fontsize=10)
