"""oneDNN's fused layers. Torch keeps these calls private, so `works` tries each of them once."""

from functools import cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_TYPICAL_ROWS = 1024  # oneDNN picks a weight layout for one size of input; others reuse it
_ACTIVATIONS = {"": ("none", ""), "silu": ("swish", ""), "gelu": ("gelu", "none")}


class Geometry(NamedTuple):
    padding: list[int]
    stride: list[int]
    dilation: list[int]
    groups: int


def pack_linear(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str = "") -> Tensor:
    """Then `silu`, `gelu` or nothing."""
    name, form = _ACTIVATIONS[activation]
    return torch.ops.mkldnn._linear_pointwise.default(x.contiguous(), weight, bias, name, [], form)


def linear_add(x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor) -> Tensor:
    add = torch.ops.mkldnn._linear_pointwise.binary
    return add(x.contiguous(), residual.contiguous(), weight, bias, "add")


def pack_int8(weight: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_prepack(weight, [_TYPICAL_ROWS, weight.shape[1]])


def linear_int8(
    x: Tensor,
    weight: Tensor,
    scales: Tensor,
    bias: Tensor | None,
    dtype: torch.dtype,
    activation: str = "",
) -> Tensor:
    """uint8 `x` by an int8 weight, whose rows have these `scales`."""
    name, form = _ACTIVATIONS[activation]
    weights = (weight, scales, torch.zeros_like(scales, dtype=torch.long))
    product = torch.ops.onednn.qlinear_pointwise.default
    return product(x.contiguous(), 1.0, 0, *weights, bias, 1.0, 0, dtype, name, [], form)


class ConvLayouts:
    """One convolution's weight, in each layout that its inputs have called for.

    The best layout depends on the size of the input, and oneDNN converts any other at every call.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._by_shape: dict[torch.Size, Tensor] = {}
        self._by_layout: dict[bytes, Tensor] = {}

    def pack(self, weight: Tensor, x: Tensor) -> Tensor:
        """`weight` is the plain one, or one that this has returned."""
        if x.shape not in self._by_shape:
            reorder = torch.ops.mkldnn._reorder_convolution_weight
            packed = reorder(weight.to_dense(), *self._geometry, list(x.shape))
            layout = torch.ops.mkldnn._get_mkldnn_serialized_md(packed).numpy().tobytes()
            self._by_shape[x.shape] = self._by_layout.setdefault(layout, packed)
        return self._by_shape[x.shape]


def conv(
    x: Tensor, weight: Tensor, bias: Tensor, geometry: Geometry, residual: Tensor | None, relu: bool
) -> Tensor:
    """`residual`, if given, is overwritten."""
    layer = (x, weight, bias, *geometry)
    activation: Any = ("relu" if relu else "none", [], "")
    if residual is None:
        return torch.ops.mkldnn._convolution_pointwise.default(*layer, *activation)
    add = torch.ops.mkldnn._convolution_pointwise_.binary
    return add(residual, *layer, "add", None, *activation)


@cache
def works(dtype: torch.dtype) -> bool:
    """Whether this torch has these calls, and they give what its plain ones do."""
    try:
        if dtype == torch.bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
            return False
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            kinds = [_int8_trials] if dtype == torch.int8 else [_linear_trials, _conv_trials]
            pairs = [pair for trials in kinds for pair in trials(dtype)]
        tolerance = 0.1 if dtype == torch.bfloat16 else 1e-4
        return all(ours.allclose(plain, tolerance, tolerance) for ours, plain in pairs)
    except AttributeError, RuntimeError, TypeError:
        return False


def _linear_trials(dtype: torch.dtype) -> list[tuple[Tensor, Tensor]]:
    x, weight, bias = (_wave(dtype, *shape) for shape in [(3, 8), (8, 8), (8,)])
    packed, plain = pack_linear(weight), F.linear(x, weight, bias)
    return [
        (packed.to_dense(), weight),
        (linear(x, packed, bias), plain),
        (linear(x, weight, bias), plain),
        (linear(x, weight.T, None), x @ weight),
        (linear(x, packed, bias, "silu"), F.silu(plain)),
        (linear(x, packed, bias, "gelu"), F.gelu(plain)),
        (linear_add(x, packed, bias, x), plain + x),
    ]


def _int8_trials(dtype: torch.dtype) -> list[tuple[Tensor, Tensor]]:
    """The values span their range, as a CPU without VNNI saturates on large ones."""
    x, weight = ((127 * _wave(torch.float32, *shape)).round() for shape in [(3, 64), (16, 64)])
    scales, bias = (1e-5 * _wave(torch.float32, 16).exp(), _wave(torch.float32, 16))
    layer = (x.abs().byte() * 2, pack_int8(weight.to(dtype)), scales, bias)
    plain = 2 * x.abs() @ weight.T * scales + bias
    return [
        (found := linear_int8(*layer, torch.float32), plain),
        (linear_int8(*layer, torch.bfloat16), found.bfloat16()),
        (linear_int8(*layer, torch.float32, "silu"), F.silu(plain)),
        (linear_int8(*layer, torch.float32, "gelu"), F.gelu(plain)),
    ]


def _conv_trials(dtype: torch.dtype) -> list[tuple[Tensor, Tensor]]:
    x, weight, bias = (_wave(dtype, *shape) for shape in [(1, 4, 5, 5), (4, 4, 3, 3), (4,)])
    x, weight = (t.contiguous(memory_format=torch.channels_last) for t in (x, weight))
    geometry = Geometry([1, 1], [1, 1], [1, 1], 1)
    packed, plain = ConvLayouts(geometry).pack(weight, x), F.conv2d(x, weight, bias, padding=1)
    return [
        (packed.to_dense(), weight),
        (conv(x, packed, bias, geometry, None, relu=False), plain),
        (conv(x, packed, bias, geometry, x.clone(), relu=True), (plain + x).relu()),
    ]


def _wave(dtype: torch.dtype, *shape: int) -> Tensor:
    return torch.arange(torch.Size(shape).numel(), device="cpu").sin().view(shape).to(dtype)
