"""Answers on disk as they arrive: a JSON line and a row of log-probabilities for each image.

The row is written first and the line commits it, so whatever stops a run, the pairs that are whole
form a prefix of both files.
"""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ctpt.checks import check_format
from ctpt.paths import exists

FORMAT = 1
_FIELDS: dict[str, Any] = {
    **dict.fromkeys(["format", "index", "label", "prediction"], int),
    "confidence": int | float,
    "atfd": int | float | None,
    **dict.fromkeys(["path", "image_hash"], str),
}
_HEADER = 128  # bytes; NumPy pads the header of any two-dimensional array to this


class Journal:
    def __init__(self, folder: Path, classes: int) -> None:
        self.folder = folder
        self.classes = classes
        self.lines_path = folder / "predictions.jsonl"
        self.rows_path = folder / "log_probs.npy"

    def rows(self) -> np.ndarray:
        """The whole rows [N, C], mapped from disk. The last may lack its line."""
        size = self.rows_path.stat().st_size if exists(self.rows_path) else 0
        count = (size - _HEADER) // (4 * self.classes)
        if count <= 0:
            return np.empty((0, self.classes), np.float32)
        return np.asarray(np.memmap(self.rows_path, "<f4", "r", _HEADER, (count, self.classes)))

    def records(self) -> Iterator[dict[str, Any]]:
        """The committed lines, in the order of the rows."""
        return (record for record, _ in self._committed())

    def _committed(self) -> Iterator[tuple[dict[str, Any], int]]:
        if not exists(self.lines_path):
            return
        with self.lines_path.open("rb") as lines:
            for line, row in zip(lines, self.rows(), strict=False):
                try:
                    record = json.loads(line)
                except ValueError:
                    return
                if isinstance(record, dict) and isinstance(record.get("format"), int):
                    check_format(self.lines_path, record["format"], FORMAT)
                if not (line.endswith(b"\n") and _is_whole(record) and _agree(record, row)):
                    return
                yield record, len(line)

    @contextmanager
    def appending(self) -> Iterator[Appender]:
        """Drop what an interrupted write left, and open both files at their ends."""
        lengths = [length for _, length in self._committed()]
        self.rows_path.touch()
        with self.rows_path.open("r+b") as rows, self.lines_path.open("ab") as lines:
            lines.truncate(sum(lengths))
            rows.truncate(_HEADER + 4 * self.classes * len(lengths))
            yield Appender(lines, rows, len(lengths), self.classes)


def _is_whole(record: object) -> bool:
    return isinstance(record, dict) and all(
        key in record and isinstance(record[key], kind) for key, kind in _FIELDS.items()
    )


def _agree(record: dict[str, Any], row: np.ndarray) -> bool:
    """False for a row that a power cut left blank."""
    if not (0 <= record["prediction"] < len(row) and 0 <= record["label"] < len(row)):
        return False
    confidence = math.exp(min(0, row[record["prediction"]]))
    return math.isclose(confidence, record["confidence"], rel_tol=1e-4) and bool(row.any())


class Appender:
    def __init__(self, lines: BinaryIO, rows: BinaryIO, count: int, classes: int) -> None:
        self._lines, self._rows, self._count, self._classes = lines, rows, count, classes
        self._write_header()

    def append(self, record: dict[str, Any], log_probs: np.ndarray) -> None:
        self._rows.seek(_HEADER + 4 * self._classes * self._count)
        self._rows.write(log_probs.astype("<f4").tobytes())
        self._count += 1
        self._write_header()
        self._lines.write(json.dumps({**record, "format": FORMAT}).encode() + b"\n")
        self._lines.flush()

    def _write_header(self) -> None:
        header = {"descr": "<f4", "fortran_order": False, "shape": (self._count, self._classes)}
        self._rows.seek(0)
        np.lib.format.write_array_header_1_0(self._rows, header)
        self._rows.flush()
