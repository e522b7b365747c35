"""Reading the text files that people type, and writing files whole or not at all."""

import hashlib
import io
import json
import math
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from ctpt.errors import InputError, MissingError
from ctpt.paths import is_dir


def read_text(path: Path) -> str:
    """UTF-8 text, or UTF-16 or UTF-32 with a byte order mark. Its line ends become plain.

    Older encodings are refused, because a few words do not tell one code page from another.
    """
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise MissingError(f"No such file: {path}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a readable file.") from None
    # Without a threshold, valid text is never turned down for looking unusual.
    text = from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "utf_32"], threshold=math.inf
    ).best()
    if text is None:
        raise InputError(f"{path} is not Unicode text. Save it as UTF-8 (in Excel, CSV UTF-8).")
    return io.StringIO(str(text), newline=None).read()


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, with single spaces between words and none around them."""
    return [" ".join(line.split()) for line in read_text(path).splitlines() if line.strip()]


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """A scratch path that replaces `path` once the block has written it in full.

    `durable` waits for the disk, so that the file is also whole after a power cut.
    """
    if is_dir(path):
        raise InputError(f"{path} is a folder. Give the name of a file.")
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield scratch
        if durable:
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:  # which would name the scratch file, or no file
        raise OSError(f"Cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_digest(content: Any) -> str:
    """The SHA-256 of plain data, in hexadecimal."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
