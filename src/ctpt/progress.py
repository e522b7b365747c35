"""Progress bars, which are drawn on a terminal and stay out of redirected logs."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

from ctpt import ranks


def progress(items: Iterable[Any] | None = None, title: str = "", **options: Any) -> tqdm:
    """A tqdm bar with these `options`. Only the first rank draws it, and only on a terminal."""
    options = {"unit": "image", "leave": False} | options
    # With `disable=None`, tqdm itself asks whether standard error is a terminal.
    return tqdm(items, title, disable=True if ranks.rank() > 0 else None, **options)
