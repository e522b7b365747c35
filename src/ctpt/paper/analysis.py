"""The studies that need images, run together so that they share one pass over each data set."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ctpt.model.backbone import Backbone
from ctpt.paper.measure import Dataset, Requirements, measure
from ctpt.paper.plots import embedding, hard_prompts, methods, tradeoffs
from ctpt.paper.study import Finding, Plan

STUDIES = {
    "reliability": methods.RELIABILITY,
    "prompts": hard_prompts.PROMPTS,
    "atfd": hard_prompts.ATFD,
    "tsne": embedding.TSNE_HARD,
    "tsne-tuned": embedding.TSNE_TUNED,
    "lambda": tradeoffs.LAMBDA,
    "pareto": tradeoffs.PARETO,
    "temperature": methods.TEMPERATURE,  # last, since a fit can fail
}


def run_studies(
    names: list[str],
    plan: Plan,
    datasets: list[Dataset],
    backbone: Backbone,
    options: dict[str, Any],
    fit_on: Dataset | None = None,
) -> Iterator[tuple[str, Finding, Plan]]:
    """Each study's finding, and the plan with the temperature that was fitted on `fit_on`."""
    requirements = sum((STUDIES[name].requirements(plan) for name in names), Requirements())
    sets = [measure(dataset, requirements, backbone, options) for dataset in datasets]
    for name in filter(names.__contains__, STUDIES):
        if name == "temperature" and fit_on:
            source = next((measured for measured in sets if measured.dataset == fit_on), None)
            source = source or measure(
                fit_on, methods.fitting_requirements(plan), backbone, options
            )
            plan = replace(
                plan, temperature=methods.fitted_temperature(plan, source), fit_on=fit_on.title
            )
        yield name, STUDIES[name].find(plan, sets), plan
