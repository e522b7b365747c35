"""Where class features lie, by t-SNE: Figures 1c and 5."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
lazy from sklearn.manifold import TSNE

from ctpt.figures import COLOURS, literal, panels
from ctpt.paper.measure import Measured, Record, Requirements
from ctpt.paper.plots.hard_prompts import near_best
from ctpt.paper.study import LABELS, Finding, Plan, Study, column
from ctpt.paper.trials import Trial

_WEIGHTS = (45.0, 50.0, 55.0)  # as in Figure 5b


def _tuned(plan: Plan) -> list[Trial]:
    return [Trial("tpt", plan.prompt), *(Trial("ctpt", plan.prompt, lam) for lam in _WEIGHTS)]


def _extremes(plan: Plan, measured: Measured) -> dict[str, Trial]:
    """Of the most accurate prompts, the three best and the two worst calibrated, by label."""
    rows = sorted(near_best([measured.row(trial) for trial in plan.hard]), key=lambda r: r["ece"])
    return {
        f"{row['prompt']} (ECE {row['ece']:.1f}%, ATFD {row['atfd']:.2f})": Trial(
            "zeroshot", row["prompt"]
        )
        for row in rows[:3] + rows[-2:]
    }


def hard_prompts(plan: Plan, sets: list[Measured]) -> Finding:
    return _embed(plan, sets, [_extremes(plan, measured) for measured in sets])


def tuned_prompts(plan: Plan, sets: list[Measured]) -> Finding:
    named = {LABELS[t.method] + (f", λ = {t.lam:g}" if t.lam else ""): t for t in _tuned(plan)}
    return _embed(plan, sets, [named] * len(sets))


def _embed(plan: Plan, sets: list[Measured], chosen: list[dict[str, Trial]]) -> Finding:
    figure, all_axes = panels(2 * len(sets), 2, (4.2, 4.4))
    everything = []
    for place, (measured, trials) in enumerate(zip(sets, chosen, strict=True)):
        rows = _points(measured, trials, plan.seed)
        _draw(*all_axes[2 * place : 2 * place + 2], rows=rows)
        everything += rows
    return Finding(figure, everything)


def _points(measured: Measured, trials: dict[str, Trial], seed: int) -> list[Record]:
    features = np.vstack([np.asarray(measured.outcomes[t].features) for t in trials.values()])
    perplexity = min(30.0, (len(features) - 1) / 3)
    points = TSNE(perplexity=perplexity, random_state=seed % 2**32).fit_transform(features).tolist()
    classes, title = measured.dataset.split.classes, measured.dataset.title
    names = [(prompt, label) for prompt in trials for label in range(len(classes))]
    return [
        {
            "dataset": title,
            "prompt": prompt,
            "label": label,
            "class": classes[label],
            "x": x,
            "y": y,
        }
        for (prompt, label), (x, y) in zip(names, points, strict=True)
    ]


def _draw(*pair: Axes, rows: list[Record]) -> None:
    by_prompt, by_class = pair
    x, y, prompts = (column(rows, name) for name in ("x", "y", "prompt"))
    names, size = list(dict.fromkeys(prompts)), float(np.clip(6000 / len(rows), 3, 30))
    dots = [
        by_prompt.scatter(x[prompts == name], y[prompts == name], size, colour, marker=marker, lw=0)
        for name, colour, marker in zip(names, COLOURS, "os^vD", strict=False)
    ]
    labels = [literal(textwrap.fill(name, 70)) for name in names]
    by_prompt.legend(dots, labels, fontsize=7, loc="upper center", bbox_to_anchor=(0.5, 0))
    by_class.scatter(x, y, size, column(rows, "label"), cmap="turbo", linewidths=0)
    for axes, what in ((by_prompt, "prompt"), (by_class, "class")):
        axes.set(xticks=[], yticks=[])
        axes.set_title(literal(f"{rows[0]['dataset']}, coloured by {what}"), fontsize=10)


TSNE_HARD = Study(lambda plan: Requirements(plan.hard, features=plan.hard), hard_prompts)
TSNE_TUNED = Study(lambda plan: Requirements(features=_tuned(plan)), tuned_prompts)
