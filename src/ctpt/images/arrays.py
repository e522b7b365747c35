"""NumPy arrays and tensors as PIL images."""

import numpy as np
from PIL import Image
from torch import Tensor

from ctpt.errors import InputError
from ctpt.images.depth import to_eight_bits

_CHANNELS = (1, 3, 4)  # grey, RGB and RGBA


def from_array(array: np.ndarray | Tensor) -> Image.Image:
    """[H, W], [H, W, C] or [C, H, W]. Where both fit, C is first in a tensor, last in an array."""
    values = _numpy(array) if isinstance(array, Tensor) else array
    if values.ndim == 4 and len(values) == 1:
        values = values[0]
    if values.ndim == 3 and values.shape[0] in _CHANNELS:
        is_last = isinstance(array, np.ndarray) and values.shape[2] in _CHANNELS
        values = values if is_last else values.transpose(1, 2, 0)
    if not values.size or not (values.ndim == 2 or values.shape[2:] in [(c,) for c in _CHANNELS]):
        raise InputError(
            "An image must be [H, W], [H, W, C] or [C, H, W], with 1, 3 or 4 channels, "
            f"got {list(array.shape)}. Give a batch as one 4-D array, or as a list of images."
        )
    return Image.fromarray(_as_uint8(values[..., 0] if values.shape[2:] == (1,) else values))


def _numpy(tensor: Tensor) -> np.ndarray:
    """NumPy has no bfloat16, so floats go through fp32."""
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)


def _as_uint8(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind in "iu":
        return to_eight_bits(values)
    if values.dtype.kind not in "bf" or not np.isfinite(values).all():
        raise InputError(
            f"An image must hold finite numbers, but this {values.dtype} one does not."
        )
    values = values.astype(np.float32)
    return (values * (255 / _white(values))).round().clip(0, 255).astype(np.uint8)


def _white(values: np.ndarray) -> int:
    """1 or 255. Normalised values fit neither: they are negative in part, and stay under 3."""
    low, high = float(values.min()), float(values.max())
    white = 255 if high > 16 else 1
    excess = np.abs(values - values.clip(0, white)) / white
    if excess.max() > 0.3 or excess.mean() > 0.005:  # Bicubic resizing overshoots by less.
        raise InputError(
            f"An image has values from {low:.3g} to {high:.3g}, so it looks normalised already. "
            "Give uint8, or floats from 0 to 1: ctpt does the normalising."
        )
    return white
