"""From stored pixels to the picture that a viewer shows."""

import math
import struct
from collections.abc import Callable

import numpy as np
from PIL import ExifTags, Image

from ctpt.images.colour import to_srgb
from ctpt.images.depth import to_eight_bits

# Larger pictures are scaled down. Their views would take gigabytes, and Pillow's `crop` would warn.
LARGEST = 89_000_000
SMALL = 2_100_000  # pixels; up to a full HD frame, an image is always decoded whole

# From a width and a height, the share of them that will do.
type Needed = Callable[[int, int], float]

_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def shrink_while_decoding(image: Image.Image, needed: Needed | None) -> None:
    """A JPEG that is not loaded yet decodes far faster at 1/2, 1/4 or 1/8 of its size."""
    if image.format in ("JPEG", "MPO") and math.prod(image.size) > SMALL:
        share = min(1 / _reduction(image), needed(*image.size) if needed else 1)
        image.draft(None, (max(1, int(image.width * share)), max(1, int(image.height * share))))


def as_seen(image: Image.Image) -> Image.Image:
    """An RGB copy of `image`."""
    image = _upright(image)
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        # A deep image's profile describes the range that this scaling leaves behind.
        image, profile = Image.fromarray(to_eight_bits(np.asarray(image))), None
    seen = to_srgb(image, profile)
    if image.has_transparency_data:
        seen.putalpha(image.convert("RGBA").getchannel("A"))
        seen = Image.alpha_composite(Image.new("RGBA", seen.size, "white"), seen).convert("RGB")
    return seen.reduce(factor) if (factor := _reduction(seen)) > 1 else seen


def _reduction(image: Image.Image) -> int:
    return 4 if math.prod(image.size) > LARGEST else 1


def _upright(image: Image.Image) -> Image.Image:
    """Unlike `ImageOps.exif_transpose`, this does not fail on damaged or unusual EXIF data."""
    image.load()
    try:
        turn = _TURNS[image.getexif()[ExifTags.Base.Orientation]]
    except KeyError, SyntaxError, struct.error:
        return image
    return image.transpose(turn)
