"""Images in every form that users hold them, as 8-bit RGB."""

import io
import os
from collections.abc import Iterable
from typing import IO, Any, cast

import numpy as np
from PIL import Image, UnidentifiedImageError
from pillow_heif import register_heif_opener
from torch import Tensor

from ctpt.errors import ImageError, InputError
from ctpt.images.appearance import Needed, as_seen, shrink_while_decoding
from ctpt.images.arrays import from_array
from ctpt.images.limits import check_size, wider_limits
from ctpt.images.listing import can_list, unlisted_error

_Bytes = bytes | bytearray | memoryview
type ImageSource = str | os.PathLike[str] | Image.Image | np.ndarray | Tensor | _Bytes | IO[bytes]
type Images = ImageSource | Iterable[ImageSource]

register_heif_opener()


def as_sources(images: Images) -> Iterable[ImageSource]:
    """One image as a list of one, and several as they are. A 4-D array or tensor is several."""
    given: Any = images
    if isinstance(images, np.ndarray) and images.dtype.kind in "OU":  # an array of paths
        return images.ravel()
    if isinstance(images, np.ndarray | Tensor):
        return given if images.ndim == 4 else [images]
    is_one = isinstance(images, str | _Bytes) or hasattr(images, "read")
    return given if isinstance(images, Iterable) and not is_one else [given]


def decode(
    source: ImageSource, as_stored: bool = False, needed: Needed | None = None
) -> Image.Image:
    """The picture that a person sees: upright, in sRGB, and with transparency over white.

    `as_stored` takes the stored pixels as they are, as published benchmark figures do.
    Otherwise a large JPEG file is decoded no larger than `needed`.
    """
    try:
        with wider_limits():
            return _decode(source, as_stored, needed)
    except InputError:
        raise
    except Exception as error:  # Each of Pillow's decoders has its own ways to fail.
        raise image_error(source, error) from None


def _decode(source: ImageSource, as_stored: bool, needed: Needed | None) -> Image.Image:
    if isinstance(source, np.ndarray | Tensor):
        source = from_array(source)
    if isinstance(source, Image.Image):
        return _convert(source, as_stored)
    with Image.open(_file(source)) as image:
        check_size(image)
        if not as_stored:
            shrink_while_decoding(image, needed)
        return _convert(image, as_stored)


def _convert(image: Image.Image, as_stored: bool) -> Image.Image:
    check_size(image)
    return image.convert("RGB") if as_stored else as_seen(image)


def _file(source: object) -> str | IO[bytes]:
    if isinstance(source, str | os.PathLike):
        return os.path.expanduser(source)
    if isinstance(source, _Bytes):
        return io.BytesIO(source)
    if isinstance(source, io.TextIOBase):
        raise InputError(f"The image {_name(source)} is open as text. Open it with the mode 'rb'.")
    if hasattr(source, "read"):
        return cast(IO[bytes], source)
    raise InputError(
        "An image must be a path, a PIL image, an array, a tensor, bytes or an open file, "
        f"got {type(source).__name__}."
    )


def image_error(source: ImageSource, error: Exception) -> ImageError:
    """An error that names `source`, and says in plain words why it could not be read."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        if can_list(os.fspath(source)):
            return ImageError(f"{source} is a folder. Give the images in it.")
        return unlisted_error(source)
    if isinstance(error, MemoryError):
        cause = "there is not enough memory to decode it. Free some, or scale the image down."
    elif isinstance(error, UnidentifiedImageError):
        cause = "it is damaged, or in no known image format. Save it again as JPEG or PNG."
    else:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or "it is damaged."
    return ImageError(f"Cannot read the image {_name(source)}: {cause}")


def _name(source: object) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "filename", None) or getattr(source, "name", None)
    return name if isinstance(name, str) else f"given as {type(source).__name__}"
