"""A row's runs against those of a chosen row, paired image by image."""

import zlib
from collections.abc import Sequence

import numpy as np

from ctpt.calibration.paired import Difference, Outcomes, accuracy_difference, ece_difference
from ctpt.experiments.runs import Run
from ctpt.notes import note

TESTED = ("accuracy", "ece")


def compare(ours: list[Run], theirs: list[Run], metric: str, bins: int) -> Difference | None:
    """The runs of two cells on one data set. `None` unless both answered the same images."""
    if not (ours and theirs):
        return None
    samples = _samples([*ours, *theirs])
    if not samples or {*samples[: len(ours)]} != {*samples[len(ours) :]}:
        note(
            f"No paired test: {ours[0].path} and {theirs[0].path} lack answers to the same images."
        )
        return None
    numbers = {image: i for i, image in enumerate(sorted({x for one in samples for x in one}))}
    outcomes = [
        _outcomes(run, [numbers[image] for image in sample])
        for run, sample in zip([*ours, *theirs], samples, strict=True)
    ]
    settings = ours[0].settings
    seed = zlib.crc32(ascii([settings["dataset"], settings.get("subsample_classes")]).encode())
    pair = (outcomes[: len(ours)], outcomes[len(ours) :], seed)
    return accuracy_difference(*pair) if metric == "accuracy" else ece_difference(*pair, bins)


def _samples(runs: Sequence[Run]) -> list[tuple[tuple[object, int], ...]]:
    """Each run's images with their labels, in the split's order. Empty if answers are missing.

    An image is known by its content, or by its place if some run did not record the files.
    """
    saved = [answers for run in runs if (answers := run.measures.answers)]
    if len(saved) < len(runs):
        return []
    by_content = all(all(answers.image_hashes) for answers in saved)
    return [
        tuple(
            (answers.image_hashes[i] if by_content else answers.indices[i], answers.labels[i])
            for i in answers.indices.argsort()
        )
        for answers in saved
    ]


def _outcomes(run: Run, images: list[int]) -> Outcomes:
    assert run.measures.answers is not None
    order, scores = run.measures.answers.indices.argsort(), run.measures.scores
    return Outcomes(np.array(images), scores.confidence[order], scores.correct[order])
