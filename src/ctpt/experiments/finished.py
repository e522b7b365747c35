"""A run's saved answers, read back, and the files that close the run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctpt.calibration.scores import Scores
from ctpt.checks import spelling
from ctpt.experiments.folder import RunFolder
from ctpt.experiments.identity import images_digest
lazy from ctpt.calibration.reliability import save_reliability  # matplotlib is slow to import

# The hashes of images whose labels were used, by what they served.
type Fitted = dict[str, list[str]]

_COLUMNS = [("index", np.int64), ("label", np.int64), ("atfd", np.float64), ("image_hash", "S16")]


@dataclass(frozen=True)
class SavedAnswers:
    log_probs: np.ndarray  # [N, C], mapped from disk
    labels: np.ndarray  # [N]
    atfd: np.ndarray  # [N], NaN where another program gave the answers
    image_hashes: list[str]
    indices: np.ndarray  # [N], each image's place in the split

    @classmethod
    def read(cls, path: Path) -> SavedAnswers:
        journal = RunFolder(path).journal()
        rows = (tuple(record[name] for name, _ in _COLUMNS) for record in journal.records())
        columns = np.fromiter(rows, _COLUMNS)
        hashes = [value.decode() for value in columns["image_hash"]]
        log_probs = journal.rows()[: len(columns)]
        return cls(log_probs, columns["label"], columns["atfd"], hashes, columns["index"])

    def scores(self) -> Scores:
        scores = Scores()
        scores.add(self.log_probs, self.labels)
        return scores


def finish(
    folder: RunFolder, answers: SavedAnswers, details: dict[str, Any], fitted: Fitted
) -> tuple[dict[str, Any], Scores]:
    """Score the folder's answers, and write the reliability diagram and `results.json`."""
    scores = answers.scores()
    atfd = None if np.isnan(answers.atfd).any() else float(answers.atfd.mean())
    results = {**scores.summary(), "atfd": atfd, **details}
    results["images_digest"] = images_digest(sorted(answers.image_hashes))
    counts = {use: sum(map(set(x).__contains__, answers.image_hashes)) for use, x in fitted.items()}
    results["seen_in"] = details.get("seen_in", {}) | {use: n for use, n in counts.items() if n}
    about = details["settings"]
    method = about.get("method", about["trainer"])
    name = about["trainer"] if spelling(method) == spelling(about["trainer"]) else method
    title = f"{name}, {about['backbone']}, {about['dataset']}"
    save_reliability(folder.path / "reliability.png", scores, title)
    folder.write_results(results)
    return results, scores


def seen_notes(results: dict[str, Any]) -> list[str]:
    return [
        f"Note: these scores are not held out. {count:,} of the {results['n']:,} test images also "
        f"served for the {use}."
        for use, count in results["seen_in"].items()
    ]
