"""Whether prompts that spread one set of classes spread the others too: Figure 9."""

import numpy as np
lazy from scipy.stats import rankdata

from ctpt.figures import COLOURS, literal, panels
from ctpt.paper.measure import Record
from ctpt.paper.study import Finding, coefficient, correlation, mean_known


def rank_correlation(prompts: list[str], atfd: dict[str, list[float]]) -> Finding:
    """Each data set's ranking of the prompts against the first's. Rank 1 is the most dispersed."""
    ranks = {title: rankdata(-np.array(values)) for title, values in atfd.items()}
    first, *others = ranks
    figure, all_axes = panels(len(others), 5 if len(others) > 8 else 4, (2.7, 2.7))
    summary: list[Record] = []
    for axes, title in zip(all_axes, others, strict=True):
        rho = correlation(ranks[first], ranks[title])
        axes.axline((1, 1), slope=1, color="grey", linestyle="--", linewidth=1)
        axes.scatter(ranks[first], ranks[title], 10, COLOURS[0], linewidths=0)
        axes.set(xlabel=literal(f"ATFD rank, {first}"), ylabel="ATFD rank")
        axes.set_title(literal(f"{title}: {coefficient(rho)}"), fontsize=10)
        summary.append({"dataset": title, "against": first, "spearman": rho})
    mean = mean_known([row["spearman"] for row in summary])
    figure.suptitle(f"{len(prompts)} prompts, mean Spearman {coefficient(mean)}", fontsize=10)
    rows = [
        {"dataset": title, "prompt": prompt, "atfd": value, "rank": float(rank)}
        for title in atfd
        for prompt, value, rank in zip(prompts, atfd[title], ranks[title], strict=True)
    ]
    return Finding(
        figure, rows, [*summary, {"dataset": "Average", "against": first, "spearman": mean}]
    )
