"""A run's output folder: who may write to it, what is done already, and its log."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ctpt.checks import check_format
from ctpt.errors import InputError, MissingError, OtherRunError
from ctpt.experiments.identity import Settings, differences, digest, upgraded
from ctpt.experiments.journal import Journal
from ctpt.files import read_json, write_json
from ctpt.model.checkpoint import MAPLE_LEARNER, POINTER, TEXT_LEARNER
from ctpt.notes import note
from ctpt.paths import exists

FORMAT = 1
RECIPES = "sweep.json"

_ANSWERS = ("results.json", "predictions.jsonl", "log_probs.npy")
_CHECKPOINTS = (POINTER, "model*.pth.tar*", "statistics.pt")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings_path = path / "settings.json"
        self.results_path = path / "results.json"
        self.features_path = path / ".features"
        self._shards = path / "shards"

    def claim(self, settings: Settings, classes: list[str]) -> None:
        """Record the run's settings, or check that they are the ones recorded."""
        if exists(self.settings_path):
            self.check(settings)
        elif found := next((name for name in _ANSWERS if exists(self.path / name)), None):
            raise self.taken(f"{found} of an unknown run")
        content = {"format": FORMAT, "identity": digest(settings), "settings": settings}
        write_json(self.settings_path, content | {"classes": classes})

    def check(self, settings: Settings) -> None:
        """Refuse the folder if it holds a run with other settings."""
        content = self._settings()
        stored = content["settings"]
        if "identity" not in content:
            stored = upgraded(stored, settings, exists(self.results_path))
        if changes := differences(stored, settings):
            raise self.taken(f"a run with other settings ({'; '.join(changes)})")
        if "identity" not in content and stored.get("precision") == "fp16" and stored.get("steps"):
            note(f"{self.path} is from 0.1.0, whose fp16 step went wrong with hundreds of classes.")

    def clear(self, with_checkpoints: bool) -> None:
        """Delete the run. Its log stays, and so does every file that ctpt did not write."""
        self.drop_answers()
        if with_checkpoints and exists(self.settings_path):
            for learner, pattern in product((TEXT_LEARNER, MAPLE_LEARNER), _CHECKPOINTS):
                for path in (self.path / learner).glob(pattern):
                    path.unlink()
        self.settings_path.unlink(missing_ok=True)

    def drop_answers(self) -> None:
        for name in (*_ANSWERS, "reliability.png", "reliability.pdf", RECIPES):
            (self.path / name).unlink(missing_ok=True)
        shutil.rmtree(self._shards, ignore_errors=True)

    def drop_features(self) -> None:
        shutil.rmtree(self.features_path, ignore_errors=True)

    def holds(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.path.resolve())

    def taken(self, what: str) -> OtherRunError:
        return OtherRunError(
            f"{self.path} holds {what}. Choose another --output-dir, or give --overwrite."
        )

    def is_external(self) -> bool:
        """Whether it holds the answers of another program, which `save_run` wrote."""
        return exists(self.settings_path) and "external" in self._settings()["settings"]

    def classes(self) -> list[str]:
        return self._settings()["classes"]

    def results(self) -> dict[str, Any]:
        if not exists(self.results_path):
            raise MissingError(f"{self.path} holds no finished run: it has no results.json.")
        return read_versioned(self.results_path, FORMAT, "n")

    def write_results(self, results: dict[str, Any]) -> None:
        write_json(self.results_path, {"format": FORMAT, **results})

    def journal(self, shard: int | None = None) -> Journal:
        """The run's predictions, or those that one rank has not handed in yet."""
        folder = self.path if shard is None else self._shards / f"rank{shard}"
        return Journal(folder, len(self.classes()))

    def shards(self) -> list[Journal]:
        return [Journal(folder, len(self.classes())) for folder in self._shards.glob("rank*")]

    def records(self) -> Iterator[dict[str, Any]]:
        """Every answer so far, merged or not."""
        for journal in (self.journal(), *self.shards()):
            yield from journal.records()

    def done(self) -> set[int]:
        """The indices of the images that have an answer."""
        done = {record["index"] for record in self.records()}
        self.check_count(len(done))
        return done

    def check_count(self, answers: int) -> None:
        if exists(self.results_path) and answers < self.results()["n"]:
            raise self.taken("a finished run whose predictions or log_probs.npy are incomplete")

    def merge_shards(self) -> None:
        """Append the ranks' answers in the data set's order. Safe to stop and to repeat."""
        if not exists(self._shards):
            return
        journal = self.journal()
        merged = {record["index"] for record in journal.records()}
        waiting = {
            record["index"]: (record, row)
            for shard in self.shards()
            for record, row in zip(shard.records(), shard.rows(), strict=False)
        }
        with journal.appending() as out:
            for index in sorted(waiting.keys() - merged):
                out.append(*waiting.pop(index))
        waiting.clear()  # unmap the rows before their files go
        shutil.rmtree(self._shards)

    def log(self, text: str) -> None:
        """Print `text`, and see that it reaches `log.txt`.

        Dassl copies stdout there only if the file is new, and CoOp's parser reads no other.
        """
        path = self.path / "log.txt"
        sys.stdout.flush()
        with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            before = path.stat().st_size
            print(text, flush=True)
            if path.stat().st_size == before:
                print(text, file=file)

    def _settings(self) -> dict[str, Any]:
        return read_versioned(self.settings_path, FORMAT, "settings", "classes")


@contextmanager
def sole_writer(folder: Path, output: Path | None = None) -> Iterator[None]:
    """Make `folder`, and keep other processes out of it. The lock ends with this process."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another process is writing to {output or folder}.") from None
    with held:
        yield


def read_versioned(path: Path, known: int, *keys: str) -> dict[str, Any]:
    content = read_json(path)
    check_format(path, content.get("format") if isinstance(content, dict) else None, known)
    if absent := [key for key in keys if key not in content]:
        raise InputError(f"{path} is damaged: it has no {absent[0]!r}.")
    return content
