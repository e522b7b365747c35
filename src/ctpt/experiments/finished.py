"""A run's saved answers, read back, and the files that close the run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctpt.calibration.scores import Scores
from ctpt.checks import spelling
from ctpt.experiments.folder import RunFolder
from ctpt.files import json_digest


@dataclass(frozen=True)
class SavedAnswers:
    log_probs: np.ndarray  # [N, C], mapped from disk
    labels: np.ndarray  # [N]
    atfd: np.ndarray  # [N]

    @classmethod
    def read(cls, path: Path) -> "SavedAnswers":
        journal = RunFolder(path).journal()
        pairs = ((record["label"], record["atfd"]) for record in journal.records())
        columns = np.fromiter(pairs, [("label", np.int64), ("atfd", np.float64)])
        return cls(journal.rows()[: len(columns)], columns["label"], columns["atfd"])

    def scores(self) -> Scores:
        scores = Scores()
        scores.add(self.log_probs, self.labels)
        return scores


def finish(folder: RunFolder, details: dict[str, Any]) -> tuple[dict[str, Any], Scores]:
    """Score the folder's answers, and write the reliability diagram and `results.json`."""
    from ctpt.calibration.reliability import save_reliability  # matplotlib is slow to import

    answers = SavedAnswers.read(folder.path)
    scores = answers.scores()
    results = {**scores.summary(), "atfd": float(answers.atfd.mean()), **details}
    hashes = sorted(record["image_hash"] for record in folder.records())
    results["images_digest"] = json_digest(hashes)[:16]
    about = details["settings"]
    method = about.get("method", about["trainer"])
    name = about["trainer"] if spelling(method) == spelling(about["trainer"]) else method
    title = f"{name}, {about['backbone']}, {about['dataset']}"
    save_reliability(folder.path / "reliability.png", scores, title)
    folder.write_results(results)
    return results, scores
