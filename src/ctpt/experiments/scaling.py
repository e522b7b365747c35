"""A temperature that is fitted on one finished run, and applied to others."""

import math
from pathlib import Path
from typing import Any

from ctpt.calibration.scores import result_block
from ctpt.calibration.temperature import HIGHEST, LOWEST, fit_temperature, rescale
from ctpt.checks import number
from ctpt.errors import InputError
from ctpt.experiments.evaluation import claimed
from ctpt.experiments.finished import Fitted, SavedAnswers, finish, seen_notes
from ctpt.experiments.folder import RunFolder
from ctpt.experiments.runs import read_recipes, write_recipes


def fit_run(path: Path) -> tuple[float, Fitted]:
    """The temperature for a finished run's folder, and the images that it was fitted on."""
    _unscaled_results(path)
    answers = SavedAnswers.read(path)
    try:
        temperature = fit_temperature(answers.log_probs, answers.labels)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return temperature, {"temperature": answers.image_hashes}


def scale_run(
    source: Path, target: Path, temperature: float, fitted: Fitted, overwrite: bool = False
) -> dict[str, Any]:
    """Write the finished run `source`, at `temperature`, as the finished run `target`."""
    temperature = number("temperature", temperature, LOWEST, HIGHEST)
    before, original, folder = _unscaled_results(source), RunFolder(source), RunFolder(target)
    if source.resolve() == target.resolve():
        raise InputError(f"{source} cannot be scaled in place. Choose another --output-dir.")
    settings = before["settings"] | {"temperature": temperature}
    with claimed(folder, settings, original.classes(), overwrite):
        folder.drop_answers()  # the source may have been run again, and scaling takes no time
        journal = original.journal()
        with folder.journal().appending() as out:
            for record, row in zip(journal.records(), journal.rows(), strict=False):
                scaled = rescale(row, temperature)
                out.append(record | {"confidence": math.exp(scaled.max())}, scaled)
        answers = SavedAnswers.read(target)
        metrics = {"format", "atfd", *answers.scores().summary()}
        details = {key: value for key, value in before.items() if key not in metrics}
        results, _ = finish(folder, answers, details | {"settings": settings}, fitted)
        write_recipes(target, read_recipes(source))  # so that its seeds are still averaged
        folder.log(f"{source} at temperature {temperature:.4f}\nFinish training")
        folder.log("\n".join([result_block(results), *seen_notes(results)]))
    return results


def _unscaled_results(path: Path) -> dict[str, Any]:
    folder = RunFolder(path)
    results = folder.results()
    folder.done()  # refuses a run that has lost some of its answers
    if "temperature" in results["settings"]:
        raise InputError(f"{path} is scaled already. Use the run that it was made from.")
    return results
