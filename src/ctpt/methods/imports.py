"""Importing a user's module, which registers its methods."""

import sys
from importlib import import_module, util
from pathlib import Path

from ctpt.errors import MissingError
from ctpt.files import json_digest
from ctpt.paths import is_file


def import_methods(name: str) -> None:
    """`name` is a `.py` file, or a module's name as for `python -m`. Each is run only once."""
    path = Path(name).expanduser()
    if path.suffix == ".py" or not all(part.isidentifier() for part in name.split(".")):
        _import_file(path.resolve())
        return
    _search(Path.cwd())
    try:
        import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise MissingError(f"No module named {name!r}. Give the path of its .py file.") from None


def _import_file(path: Path) -> None:
    # Under its own name, a file such as `code.py` would be taken for the library of that name.
    name = f"ctpt_methods_{json_digest(str(path))[:8]}"
    spec = util.spec_from_file_location(name, path)
    if not (is_file(path) and spec and spec.loader):
        raise MissingError(f"No Python file at {path}")
    if name not in sys.modules:
        _search(path.parent)
        sys.modules[name] = util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


def _search(folder: Path) -> None:
    """Last, so that the user's `datasets` or `clip` hides no installed package."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
