"""Deep and floating-point values as 8 bits. Files seldom say which value is white."""

import numpy as np

_WHITES = [2**bits - 1 for bits in (*range(8, 15), 16)]
_NO_DATA = -9999  # Maps and scans mark empty pixels with this value or a lower one.
_OVERSHOOT = 1.1  # Resampling and sharpening push floats a little past white.


def to_eight_bits(values: np.ndarray) -> np.ndarray:
    """Scale `values` to uint8. Pillow's own conversion would clip them."""
    known = values[np.isfinite(values) & (values > np.float32(_NO_DATA))]
    black, white = _black_and_white(known) if known.any() else (0, 1)
    scaled = (values.astype(np.float32) - black).clip(0, white - black) * (255 / (white - black))
    return np.nan_to_num(scaled).round().astype(np.uint8)


def _black_and_white(values: np.ndarray) -> tuple[float, float]:
    low, high = map(float, np.quantile(values, [0.001, 0.999], method="lower"))
    peak = float(values.max())
    is_float = values.dtype.kind == "f"
    if high > 0 and (is_float or peak > 2 * high):  # A few hot pixels must not darken the rest.
        peak = high
    if low < -0.1 * abs(peak) and low < peak:  # Signed data, such as a CT scan, has no fixed black.
        return low, peak
    if is_float:
        return 0, _float_white(peak)
    if not (values % np.int32(257)).any() and peak <= 65535:  # 8 bits widened to 16, however dark
        return 0, 65535
    return 0, next((white for white in _WHITES if peak <= white + 1), peak)


def _float_white(peak: float) -> float:
    """The usual scale that `peak` fits, or `peak` itself where that would be nearly black."""
    white = next((white for white in (1, *_WHITES) if peak <= white * _OVERSHOOT), peak)
    return peak if 0 < peak < white / 8 else white
