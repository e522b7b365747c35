"""Image files and PIL images, as 8-bit RGB."""

import os
import struct
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from ctpt.errors import ImageError, InputError

ImageSource = str | os.PathLike[str] | Image.Image

EXTENSIONS = {
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
}
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def list_images(folder: Path) -> list[str]:
    """Every image below `folder`, sorted. Hidden files and folders are passed over."""
    found, visited = [], set()
    for parent, folders, files in os.walk(folder, onerror=_fail, followlinks=True):
        visited.add(os.path.realpath(parent))  # a link may lead back up
        inner = {name: os.path.realpath(os.path.join(parent, name)) for name in sorted(folders)}
        folders[:] = [
            name for name, real in inner.items() if is_visible(name) and real not in visited
        ]
        names = filter(has_image_extension, filter(is_visible, files))
        found += [os.path.join(parent, name) for name in names]
    return sorted(found)


def _fail(error: OSError) -> None:
    """A folder that cannot be listed is not an empty one."""
    if not isinstance(error, FileNotFoundError):
        raise error


def has_image_extension(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in EXTENSIONS


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "__pycache__", "@eaDir")


def decode(source: ImageSource, as_stored: bool = False) -> Image.Image:
    """The picture that a person sees: upright, and with transparency over white.

    `as_stored` ignores orientation and transparency, as published benchmark figures do.
    """
    if not isinstance(source, str | os.PathLike | Image.Image):
        raise InputError(f"An image must be a path or a PIL image, got {type(source).__name__}.")
    convert = _as_stored if as_stored else _as_seen
    try:
        if isinstance(source, Image.Image):
            return convert(source)
        with Image.open(os.path.expanduser(source)) as image:
            return convert(image)
    except Exception as error:  # each of Pillow's decoders has its own ways to fail
        cause = getattr(error, "strerror", None) or error
        raise ImageError(f"Cannot read the image {source}: {cause}") from None


def _as_stored(image: Image.Image) -> Image.Image:
    return image.convert("RGB")


def _as_seen(image: Image.Image) -> Image.Image:
    if 0 in image.size:
        raise ValueError("it has no pixels")
    image = _upright(image)
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if {"A", "a"} & set(image.getbands()) or "transparency" in image.info or _palette_alpha(image):
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def _upright(image: Image.Image) -> Image.Image:
    """Unlike `ImageOps.exif_transpose`, this does not fail on damaged or unusual EXIF data."""
    image.load()
    try:
        turn = _TURNS[image.getexif()[ExifTags.Base.Orientation]]
    except (KeyError, SyntaxError, struct.error):
        return image
    return image.transpose(turn)


def _palette_alpha(image: Image.Image) -> bool:
    return image.palette is not None and image.palette.mode == "RGBA"


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey values, which PIL's own conversion would clip to white."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    full_scales = {"F": (1, 255, 65535), "I": (255, 65535)}.get(image.mode, (65535,))
    white = next((scale for scale in full_scales if values.max() <= scale), values.max())
    return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
