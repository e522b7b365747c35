"""CLIP, TPT, temperature scaling and C-TPT side by side: Figures 1a and 4."""

import numpy as np

from ctpt.calibration.reliability import bin_rows, side_by_side
from ctpt.calibration.scores import Scores
from ctpt.calibration.temperature import fit_temperature, rescale
from ctpt.errors import InputError
from ctpt.figures import COLOURS, literal, panels
from ctpt.paper.measure import Measured, Record, Requirements
from ctpt.paper.study import LABELS, Finding, Plan, Study, column
from ctpt.paper.trials import Trial


def reliability(plan: Plan, sets: list[Measured]) -> Finding:
    cases = [(measured, trial) for measured in sets for trial in plan.methods]
    runs = [(f"{LABELS[t.method]}: {m.heading}", m.outcomes[t].scores) for m, t in cases]
    return Finding(side_by_side(runs), bin_rows(runs), [m.row(t) for m, t in cases])


def _tpt(plan: Plan) -> Trial:
    return Trial("tpt", plan.prompt)


def fitting_requirements(plan: Plan) -> Requirements:
    return Requirements(log_probs=[_tpt(plan)])


def fitted_temperature(plan: Plan, measured: Measured) -> float:
    try:
        return fit_temperature(np.vstack(measured.outcomes[_tpt(plan)].log_probs), measured.labels)
    except InputError as error:
        raise InputError(f"{measured.dataset.title}: {error}") from None


def _errors(plan: Plan, measured: Measured) -> Record:
    scaled, title = Scores(), measured.dataset.title
    for part in measured.outcomes[_tpt(plan)].log_probs:
        scaled.add(rescale(part, plan.temperature), measured.labels[len(scaled) :][: len(part)])
    return {
        "dataset": f"{title} (fitted on)" if title == plan.fit_on else title,
        "TPT": measured.row(_tpt(plan))["ece"],
        f"TPT at temperature {plan.temperature:.2f}": scaled.summary()["ece"],
        "C-TPT": measured.row(Trial("ctpt", plan.prompt))["ece"],
    }


def against_temperature(plan: Plan, sets: list[Measured]) -> Finding:
    rows = [_errors(plan, measured) for measured in sets]
    methods = list(rows[0])[1:]
    if len(rows) > 1:
        rows.append({"dataset": "Average", **{m: float(column(rows, m).mean()) for m in methods}})
    figure, (axes,) = panels(1, size=(max(5, 1 + 0.9 * len(rows)), 3.3))
    places = np.arange(len(rows))
    for shift, method, colour in zip((-1, 0, 1), methods, (1, 3, 2), strict=True):
        heights = column(rows, method)
        bars = axes.bar(places + 0.28 * shift, heights, 0.28, color=COLOURS[colour], label=method)
        axes.bar_label(bars, fmt="%.1f", fontsize=7)
    names = [literal(row["dataset"]) for row in rows]
    axes.set_xticks(places, names, rotation=25, ha="right", rotation_mode="anchor")
    axes.set(ylabel="ECE (%)")
    axes.margins(y=0.1)
    figure.legend(loc="outside upper center", ncols=3, fontsize=8)
    return Finding(figure, rows, rows)


RELIABILITY = Study(lambda plan: Requirements(plan.methods), reliability)
TEMPERATURE = Study(
    lambda plan: Requirements(plan.methods[1:]) + fitting_requirements(plan), against_temperature
)
