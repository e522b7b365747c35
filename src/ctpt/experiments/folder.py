"""A run's output folder: who may write to it, what is done already, and its log."""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ctpt.checks import check_format
from ctpt.errors import InputError, MissingError
from ctpt.experiments.journal import Journal
from ctpt.files import read_json, write_json

FORMAT = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings_path = path / "settings.json"
        self.results_path = path / "results.json"
        self._shards = path / "shards"

    def claim(self, settings: dict[str, Any], classes: list[str]) -> None:
        """Record the run's settings, or check that they are the ones recorded."""
        wanted = json.loads(json.dumps(settings))
        if self.settings_path.exists():
            stored = _read_versioned(self.settings_path)["settings"]
            changes = [
                f"{key} was {stored.get(key)!r}, now {wanted.get(key)!r}"
                for key in {**stored, **wanted}
                if stored.get(key) != wanted.get(key)
            ]
            if changes:
                raise self.taken(f"a run with other settings ({'; '.join(changes)})")
            return
        journal = Journal(self.path, len(classes))
        for path in (self.results_path, journal.lines_path, journal.rows_path):
            if path.exists():
                raise self.taken(f"{path.name} of an unknown run")
        write_json(self.settings_path, {"format": FORMAT, "settings": wanted, "classes": classes})

    def taken(self, what: str) -> InputError:
        return InputError(f"{self.path} holds {what}. Choose another --output-dir, or delete it.")

    def classes(self) -> list[str]:
        return _read_versioned(self.settings_path)["classes"]

    def results(self) -> dict[str, Any]:
        if not self.results_path.exists():
            raise MissingError(f"{self.path} holds no finished run: it has no results.json.")
        return _read_versioned(self.results_path)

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
        if self.results_path.exists() and len(done) < self.results()["n"]:
            raise self.taken("a finished run whose predictions or log_probs.npy are incomplete")
        return done

    def merge_shards(self) -> None:
        """Append the ranks' answers in the data set's order. Safe to stop and to repeat."""
        if not self._shards.exists():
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


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Make `folder`, and keep other processes out of it. The lock ends with this process."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another process is writing to {folder}.") from None
    with held:
        yield


def _read_versioned(path: Path) -> dict[str, Any]:
    content = read_json(path)
    check_format(path, content.get("format") if isinstance(content, dict) else None, FORMAT)
    return content
