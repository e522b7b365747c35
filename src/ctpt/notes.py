"""Telling the user of something that does not stop the work."""

import sys
from functools import cache


@cache
def note(message: str) -> None:
    """Print `message` on standard error. It is printed once, since a run reads its data again."""
    print(f"ctpt: note: {message}", file=sys.stderr)
