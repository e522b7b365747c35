"""What is at a path. `Path`'s own methods report one that the user may not reach as absent."""

import stat
from pathlib import Path


def exists(path: Path) -> bool:
    return _mode(path) is not None


def is_dir(path: Path) -> bool:
    return stat.S_ISDIR(_mode(path) or 0)


def is_file(path: Path) -> bool:
    return stat.S_ISREG(_mode(path) or 0)


def _mode(path: Path) -> int | None:
    try:
        return path.stat().st_mode
    except PermissionError:
        raise
    except OSError, ValueError:  # Nothing has this name, or nothing can have it.
        return None
