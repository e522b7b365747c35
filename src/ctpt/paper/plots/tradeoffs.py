"""What C-TPT's weight λ buys and costs: Figures 7 and 8."""

import numpy as np
from matplotlib.axes import Axes

from ctpt.figures import COLOURS, literal, panels
from ctpt.paper.measure import Measured, Record, Requirements
from ctpt.paper.study import LABELS, Finding, Plan, Study, column
from ctpt.paper.trials import Trial

_CURVES = {"accuracy": "Accuracy (%)", "ece": "ECE (%)", "atfd": "ATFD"}


def lambda_sweep(plan: Plan, sets: list[Measured]) -> Finding:
    figure, all_axes = panels(3 * len(sets), 3, (3.1, 2.5))
    everything = []
    for place, measured in enumerate(sets):
        rows = [measured.row(trial) for trial in plan.weights]
        untuned = measured.row(plan.methods[0])
        for axes, (name, label) in zip(all_axes[3 * place :], _CURVES.items(), strict=False):
            x, y = column(rows, "lambda"), column(rows, name)
            axes.plot(x, y, "o-", color=COLOURS[2], markersize=4, label="C-TPT (TPT at λ = 0)")
            axes.axhline(untuned[name], color=COLOURS[0], linestyle="--", label="CLIP")
            axes.set(xlabel="λ", ylabel=label)
        all_axes[3 * place + 1].set_title(literal(measured.heading), fontsize=10)
        everything += [untuned, *rows]
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return Finding(figure, everything, everything)


def on_front(accuracy: np.ndarray, ece: np.ndarray) -> np.ndarray:
    """For each point, whether no other is at least as good in both and better in one."""
    as_good = (accuracy[:, None] <= accuracy) & (ece[:, None] >= ece)
    return np.asarray(~(as_good & ~as_good.T).any(1))


def _starts(plan: Plan) -> list[Trial]:
    return [Trial(method, prompt) for method in LABELS for prompt in plan.prompts]


def pareto(plan: Plan, sets: list[Measured]) -> Finding:
    figure, all_axes = panels(2 * len(sets), 2, (4, 3.4))
    varied = {"prompt": _starts(plan), "lambda": [plan.methods[0], *plan.weights]}
    captions = {
        "prompt": f"{len(plan.prompts)} starting prompts",
        "lambda": f"λ, from “{plan.prompt}”",
    }
    cases = [(measured, what) for measured in sets for what in varied]
    everything, summary = [], []
    for axes, (measured, what) in zip(all_axes, cases, strict=True):
        rows = [{**measured.row(trial), "varied": what} for trial in varied[what]]
        front = on_front(column(rows, "accuracy"), column(rows, "ece"))
        rows = [{**row, "on_front": bool(best)} for row, best in zip(rows, front, strict=True)]
        _draw_front(axes, rows, what == "lambda")
        axes.set_title(literal(f"{measured.heading}\n{captions[what]}"), fontsize=10)
        everything += rows
        counts = {LABELS[m]: int(front[column(rows, "method") == m].sum()) for m in LABELS}
        summary.append({"dataset": measured.dataset.title, "front over": what, **counts})
    return Finding(figure, everything, summary)


def _draw_front(axes: Axes, rows: list[Record], name_weights: bool) -> None:
    for (method, label), colour, marker in zip(LABELS.items(), COLOURS, "os^", strict=False):
        own = [row for row in rows if row["method"] == method]
        axes.scatter(
            column(own, "accuracy"), column(own, "ece"), 22, colour, marker=marker, label=label
        )
    front = sorted((row["accuracy"], row["ece"]) for row in rows if row["on_front"])
    style = {"color": "black", "linewidth": 0.8, "markersize": 9, "fillstyle": "none"}
    axes.plot(*zip(*front, strict=True), "o--", label="Pareto front", **style)  # type: ignore[arg-type]
    for row in rows:
        if name_weights and row["lambda"]:
            point = (row["accuracy"], row["ece"])
            axes.annotate(f"{row['lambda']:g}", point, (6, 3), textcoords="offset points", size=7)
    axes.margins(0.1)
    axes.set(xlabel="Accuracy (%)", ylabel="ECE (%)")
    axes.legend(fontsize=7)


LAMBDA = Study(lambda plan: Requirements([plan.methods[0], *plan.weights]), lambda_sweep)
PARETO = Study(lambda plan: LAMBDA.requirements(plan) + Requirements(_starts(plan)), pareto)
