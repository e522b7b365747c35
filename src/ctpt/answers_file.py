"""`ctpt predict`'s output file, which grows as the answers arrive and goes on after a kill.

Each answer is first added to a hidden journal beside the file, with its image's hash. The file is
a rendering of that journal, so a torn row is written again, and a user's edits are noticed.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ctpt.checks import check_format
from ctpt.errors import InputError
from ctpt.experiments.folder import sole_writer
from ctpt.experiments.identity import differences, image_hash, images_digest
from ctpt.files import write_bytes
from ctpt.paths import is_dir, is_file
from ctpt.tables import as_csv

FORMAT = 1

type Row = dict[str, Any]


def check_suffix(path: Path) -> Path:
    if path.suffix.lower() not in (".csv", ".jsonl") or is_dir(path):
        raise InputError(f"--output must be a .csv or a .jsonl file, got {path}.")
    return path


def features_folder(path: Path) -> Path:
    """Where a stream or set method's encoding waits for the next run."""
    return _own_folder(path) / "features"


@contextmanager
def opened(path: Path, settings: dict[str, Any], overwrite: bool) -> Iterator[AnswersFile]:
    """Hold the file for answers with these settings."""
    with sole_writer(_own_folder(path), path):
        if overwrite:
            path.unlink(missing_ok=True)
        yield AnswersFile(path, settings)


class AnswersFile:
    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self._path, self._journal = path, _own_folder(path) / "journal.jsonl"
        self._head: Row = {"format": FORMAT, "settings": settings, "folder": os.getcwd()}
        self._entries = self._read() if is_file(path) else []
        self._outdated: set[int] = set()
        self._stamps: dict[str, str] = {}
        self._is_current = False

    def __len__(self) -> int:
        return len(self._entries)

    def missing(self, paths: Sequence[str], together: bool) -> list[str]:
        """The images with no answer for their present content.

        With `together` the answers depend on each other, so any change makes all of them missing.
        """
        hashes = list(map(image_hash, paths))
        context = images_digest(hashes) if together else ""
        self._stamps = {path: digest + context for path, digest in zip(paths, hashes, strict=True)}
        # The working folder may have moved with the images, or this run may start in another.
        known = {
            os.path.abspath(os.path.join(folder, entry["row"]["path"])): place
            for folder in (os.getcwd(), self._head["folder"])
            for place, entry in enumerate(self._entries)
        }
        places = {path: known.get(os.path.abspath(path)) for path in paths}
        stamps = {path: self._entries[i]["stamp"] for path, i in places.items() if i is not None}
        missing = [path for path in paths if stamps.get(path) != self._stamps[path]]
        missing = list(paths) if together and missing else missing
        self._outdated = {place for path in missing if (place := places[path]) is not None}
        return missing

    def add(self, row: Row) -> None:
        """Outdated answers stay until the first new one is there to take their place."""
        self.bring_up_to_date()
        entry = {"stamp": self._stamps[row["path"]], "row": row}
        if os.getcwd() != self._head["folder"] and os.path.isdir(self._head["folder"]):
            entry["row"] = row | {"path": os.path.abspath(row["path"])}
        text = self._render([entry], header=not self._entries)
        self._entries.append(entry)
        for path, content in ((self._journal, _line(entry)), (self._path, text)):
            with path.open("ab") as file:
                file.write(content)

    def bring_up_to_date(self) -> None:
        """At each step the file is the start of the journal's rendering, whenever a kill comes."""
        if self._is_current:
            return
        if self._outdated:
            self._entries = [x for i, x in enumerate(self._entries) if i not in self._outdated]
            write_bytes(self._path, b"")
        write_bytes(self._journal, b"".join(map(_line, [self._head, *self._entries])))
        write_bytes(self._path, self._render(self._entries))
        self._is_current = True

    def _read(self) -> list[Row]:
        written, lines = self._path.read_bytes(), list[Row]()
        with suppress(FileNotFoundError, ValueError), self._journal.open("rb") as journal:
            lines.extend(map(json.loads, journal))  # up to a torn line
        if not lines:
            if written:
                raise self._taken("was not written by ctpt predict, or has been moved")
            return []
        head, *entries = lines
        check_format(self._journal, head.get("format"), FORMAT)
        if changes := differences(head["settings"], self._head["settings"]):
            raise self._taken(f"holds answers with other settings ({'; '.join(changes)[:300]})")
        if not self._render(entries).startswith(written[: written.rfind(b"\n") + 1]):
            raise self._taken("has been edited, and going on would lose the edits")
        self._head = head
        return entries

    def _render(self, entries: list[Row], header: bool = True) -> bytes:
        rows = [entry["row"] for entry in entries]
        if not rows or self._path.suffix.lower() == ".jsonl":
            return b"".join(map(_line, rows))
        text = as_csv([_flat(row) for row in rows])
        return (text if header else text.partition("\n")[2]).encode()

    def _taken(self, what: str) -> InputError:
        return InputError(f"{self._path} {what}. Choose another --output, or give --overwrite.")


def _flat(row: Row) -> Row:
    """An abstention has empty cells. With several candidates, each gets two columns."""
    flat = {key: value for key, value in row.items() if key != "top"}
    for rank, candidate in enumerate(row["top"] if len(row["top"]) > 1 else (), start=1):
        flat |= {f"label_{rank}": candidate["label"], f"confidence_{rank}": candidate["confidence"]}
    return flat


def _line(content: Row) -> bytes:
    return json.dumps(content).encode() + b"\n"


def _own_folder(path: Path) -> Path:
    return path.with_name(f".{path.name}.ctpt")
