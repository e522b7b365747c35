"""Embedded colour profiles, converted to the sRGB that CLIP was trained on."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

_SAME_COLOUR = 3  # levels of 255, by which the many versions of the sRGB profile differ


def to_srgb(image: Image.Image, profile: object) -> Image.Image:
    """An RGB copy of `image` in sRGB, without its transparency."""
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    transform = _transform(profile, mode) if isinstance(profile, bytes) else None
    if image.mode == "P" and image.has_transparency_data:
        image = image.convert("RGBA")  # Pillow warns if such a palette goes straight to RGB.
    return transform.apply(image.convert(mode)) if transform else image.convert("RGB")


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB, and for a profile that is damaged or for another mode, as viewers do."""
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    colours = np.array([list(product(range(0, 256, 17), repeat=3))], np.uint8)
    probe = Image.fromarray(colours).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"), int)
    return transform if np.abs(change).max() > _SAME_COLOUR else None
