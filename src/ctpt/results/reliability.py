"""The reliability diagram: accuracy against confidence, in ECE's bins."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ctpt.files import atomic
from ctpt.results.metrics import BINS, ece, equal_width_bins
from ctpt.results.scores import Scores


def save_reliability(path: Path, scores: Scores, title: str) -> None:
    figure = Figure(figsize=(4, 4))
    figure.subplots_adjust(0.15, 0.13, 0.96, 0.92)
    draw_reliability(figure.subplots(), scores, title)
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=150)


def draw_reliability(axes: Axes, scores: Scores, title: str) -> None:
    confidence, correct = scores.confidence, scores.correct
    bins = equal_width_bins(confidence, correct)
    centres, width = (np.arange(BINS) + 0.5) / BINS, 1 / BINS
    gaps = bins.confidence - bins.accuracy
    axes.bar(centres, bins.accuracy, width, color="#4477aa", edgecolor="white", label="Accuracy")
    axes.bar(centres, gaps, width, bins.accuracy, color="#ee667780", label="Gap to confidence")
    axes.plot(centres, bins.share, ".", color="black", label="Share of images")
    axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Confidence", ylabel="Accuracy")
    axes.set_title(title, fontsize=10, parse_math=False)
    heading = f"Accuracy {correct.mean():.1%}, ECE {ece(confidence, correct):.2%}"
    axes.legend(title=heading, loc="upper left", fontsize=8, title_fontsize=8)
