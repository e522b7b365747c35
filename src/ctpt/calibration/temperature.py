"""Temperature scaling (Guo et al., 2017) of saved log-probabilities."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctpt.calibration.scores import result_block
from ctpt.checks import number
from ctpt.errors import InputError
from ctpt.experiments.finished import SavedAnswers, finish
from ctpt.experiments.folder import RunFolder, sole_writer
from ctpt.experiments.runs import read_stamp, write_stamp

LOWEST, HIGHEST = 0.01, 100.0
_ROWS_AT_ONCE = 1024


def fit_temperature(log_probs: np.ndarray, labels: np.ndarray) -> float:
    """The temperature with the least negative log-likelihood, for [N, C] and labels [N].

    That loss is convex in the inverse temperature, so its slope changes sign once.
    """
    low, high = LOWEST, HIGHEST
    if _slope(log_probs, labels, low) <= 0:
        raise InputError("No temperature fits: the answers hold next to no mistakes. Use more.")
    if _slope(log_probs, labels, high) >= 0:
        raise InputError("No temperature fits: the answers are no better than chance.")
    while high / low > 1 + 1e-6:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if _slope(log_probs, labels, middle) > 0 else (low, middle)
    return math.sqrt(low * high)


def rescale(log_probs: np.ndarray, temperature: float) -> np.ndarray:
    """[..., C] at another temperature, in fp64. The order of the classes does not change."""
    return torch.from_numpy(np.asarray(log_probs, np.float64) / temperature).log_softmax(-1).numpy()


def fit_run(path: Path) -> float:
    """The temperature for a finished run's folder."""
    _unscaled_results(path)
    answers = SavedAnswers.read(path)
    try:
        return fit_temperature(answers.log_probs, answers.labels)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def scale_run(source: Path, target: Path, temperature: float) -> dict[str, Any]:
    """Write the finished run `source`, at `temperature`, as the finished run `target`."""
    temperature = number("temperature", temperature, LOWEST, HIGHEST)
    before, original, folder = _unscaled_results(source), RunFolder(source), RunFolder(target)
    settings = before["settings"] | {"temperature": temperature}
    with sole_writer(target):
        folder.claim(settings, original.classes())
        done, journal = folder.done(), original.journal()
        with folder.journal().appending() as out:
            for record, row in zip(journal.records(), journal.rows(), strict=False):
                if record["index"] not in done:
                    scaled = rescale(row, temperature)
                    out.append(record | {"confidence": math.exp(scaled.max())}, scaled)
        metrics = {"format", "atfd", *SavedAnswers.read(source).scores().summary()}
        details = {key: value for key, value in before.items() if key not in metrics}
        results, _ = finish(folder, details | {"settings": settings})
        if recipes := read_stamp(source).get("recipes"):  # so that its seeds are still averaged
            write_stamp(target, "", recipes)
        folder.log(f"{source} at temperature {temperature:.4f}\nFinish training")
        folder.log(result_block(results))
    return results


def _unscaled_results(path: Path) -> dict[str, Any]:
    folder = RunFolder(path)
    results = folder.results()
    folder.done()  # refuses a run that has lost some of its answers
    if "temperature" in results["settings"]:
        raise InputError(f"{path} is scaled already. Use the run that it was made from.")
    return results


def _slope(log_probs: np.ndarray, labels: np.ndarray, temperature: float) -> float:
    """Of the summed loss, with respect to the inverse temperature."""
    total = 0.0
    for start in range(0, len(labels), _ROWS_AT_ONCE):
        rows = np.asarray(log_probs[start : start + _ROWS_AT_ONCE], np.float64)
        true_class = rows[np.arange(len(rows)), labels[start : start + _ROWS_AT_ONCE]]
        total += (np.exp(rescale(rows, temperature)) * (rows - true_class[:, None])).sum()
    return total
