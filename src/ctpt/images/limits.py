"""How large an image may be. Pillow's own limits turn down some phones' photographs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, PngImagePlugin

MAX_PIXELS = 300_000_000

# Pillow's limit on pixels is set well above ours, so that `check_size` speaks before it warns.
_PILLOW_LIMITS = {
    (Image, "MAX_IMAGE_PIXELS"): 4 * MAX_PIXELS,
    (PngImagePlugin, "MAX_TEXT_CHUNK"): 64 << 20,  # It also bounds a colour profile's bytes.
}
_lock = threading.Lock()
_entered: list[list[int | None]] = []  # the limits that each running decode found


def check_size(image: Image.Image) -> None:
    if 0 in image.size:
        raise ValueError("it has no pixels.")
    if (pixels := image.width * image.height) > MAX_PIXELS:
        raise ValueError(f"{pixels:,} pixels exceeds limit of {MAX_PIXELS:,}. Scale it down.")


@contextmanager
def wider_limits() -> Iterator[None]:
    """Raise Pillow's limits. They are global, so the last thread to leave puts them back."""
    with _lock:
        _entered.append([getattr(*setting) for setting in _PILLOW_LIMITS])
        for setting, ours in _PILLOW_LIMITS.items():
            if (theirs := getattr(*setting)) is not None:
                setattr(*setting, max(ours, theirs))
    try:
        yield
    finally:
        with _lock:
            for setting, value in zip(_PILLOW_LIMITS, _entered.pop(), strict=True):
                setattr(*setting, value)
