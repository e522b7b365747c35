"""How the wording of a prompt moves calibration: Figures 1b, 2 and 6."""

import numpy as np
from matplotlib.axes import Axes

from ctpt.figures import COLOURS, literal, panels
from ctpt.paper.measure import Measured, Record, Requirements
from ctpt.paper.study import Finding, Plan, Study, coefficient, column, correlation, mean_known

MARGIN = 3.0  # points of accuracy
_FEWEST_IN_BIN = 4


def near_best(rows: list[Record]) -> list[Record]:
    """The prompts within `MARGIN` of the best accuracy."""
    least = column(rows, "accuracy").max() - MARGIN - 1e-9
    return [row for row in rows if row["accuracy"] >= least]


def accuracy_against_ece(plan: Plan, sets: list[Measured]) -> Finding:
    figure, all_axes = panels(len(sets), size=(4, 3.3))
    everything, summary = [], []
    for axes, measured in zip(all_axes, sets, strict=True):
        rows = [measured.row(trial) for trial in plan.hard]
        accuracy, ece = column(rows, "accuracy"), column(rows, "ece")
        axes.scatter(accuracy, ece, 14, COLOURS[0], alpha=0.7, linewidths=0, label="A prompt")
        _draw_bins(axes, accuracy, ece)
        axes.set(xlabel="Accuracy (%)", ylabel="ECE (%)")
        axes.set_title(literal(measured.heading), fontsize=10)
        everything += rows
        for what, index in (("accuracy", accuracy.argmax()), ("ECE", ece.argmin())):
            names = ("dataset", "prompt", "accuracy", "ece", "atfd")
            summary.append({"best": what, **{name: rows[index][name] for name in names}})
    fullest = max((axes.get_legend_handles_labels() for axes in all_axes), key=lambda x: len(x[0]))
    figure.legend(*fullest, loc="outside lower center", ncols=2, fontsize=8)
    return Finding(figure, everything, summary)


def _draw_bins(axes: Axes, accuracy: np.ndarray, ece: np.ndarray) -> None:
    """The mean and the range of ECE, in each point of accuracy that holds enough prompts."""
    bins = [np.floor(accuracy) == low for low in np.unique(np.floor(accuracy))]
    if full := [inside for inside in bins if inside.sum() >= _FEWEST_IN_BIN]:
        x, y = (np.array([values[inside].mean() for inside in full]) for values in (accuracy, ece))
        spans = np.array([(ece[inside].min(), ece[inside].max()) for inside in full]).T
        label = "Mean and range in a 1-point bin"
        axes.errorbar(x, y, abs(spans - y), fmt="s", ms=4, c=COLOURS[1], capsize=2, label=label)


def atfd_against_ece(plan: Plan, sets: list[Measured]) -> Finding:
    figure, all_axes = panels(len(sets), size=(4, 3.3))
    everything: list[Record] = []
    summary: list[Record] = []
    for axes, measured in zip(all_axes, sets, strict=True):
        rows = [measured.row(trial) for trial in plan.hard]
        kept = near_best(rows)
        atfd, ece = column(kept, "atfd"), column(kept, "ece")
        r = correlation(atfd, ece)
        axes.scatter(atfd, ece, 18, COLOURS[0], linewidths=0)
        if r is not None:
            ends = np.array([atfd.min(), atfd.max()])
            axes.plot(ends, np.polyval(np.polyfit(atfd, ece, 1), ends), color=COLOURS[1])
        axes.set(xlabel="ATFD", ylabel="ECE (%)")
        axes.locator_params(axis="x", nbins=5)
        caption = f"r = {coefficient(r)} over {len(kept)} of {len(rows)} prompts"
        axes.set_title(f"{literal(measured.heading)}\n{caption}", fontsize=10)
        everything += [{**row, "near_best": row in kept} for row in rows]
        summary.append({"dataset": measured.dataset.title, "prompts": len(kept), "pearson_r": r})
    if len(sets) > 1:
        mean = mean_known([row["pearson_r"] for row in summary])
        summary.append({"dataset": "Average", "prompts": None, "pearson_r": mean})
    return Finding(figure, everything, summary)


PROMPTS = Study(lambda plan: Requirements(plan.hard), accuracy_against_ece)
ATFD = Study(lambda plan: Requirements(plan.hard), atfd_against_ece)
