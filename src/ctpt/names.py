"""Class names, as people list them."""

import os
from pathlib import Path

from ctpt.errors import InputError, MissingError
from ctpt.files import read_lines


def class_names(value: str) -> list[str]:
    """The lines of the file `value`, or else its comma-separated names."""
    if os.path.exists(path := os.path.expanduser(value)):
        if Path(path).suffix.lower() in (".csv", ".json", ".tsv", ".yaml", ".yml"):
            raise InputError(f"{value} must be a plain .txt file with one class name on each line.")
        return read_lines(Path(path))
    if "," not in value and Path(value).suffix:
        raise MissingError(f"No such file of class names: {value}")
    return [name.strip() for name in value.split(",") if name.strip()]
