"""A 3 x 3 convolution with a quarter of the multiplications: Winograd's F(4 x 4, 3 x 3).

A 6 x 6 tile of the input gives 4 x 4 outputs by 36 products, where the plain way takes 144. The
transforms before and after only take weighted sums of pixels, which `embedding_bag` does in one
call. The 36 products between them are one grouped convolution.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt.model.hardware import Hardware
from ctpt.model.kernels.conv import Conv

# The transforms along one side, for the points 0, 1, -1, 2, -1/2 and infinity. These round less
# than the usual 2 and -2 do, and those of the input and the output are exact in bf16.
_FILTER = [
    [1, 0, 0],
    [-1 / 3, -1 / 3, -1 / 3],
    [1 / 3, -1 / 3, 1 / 3],
    [1 / 15, 2 / 15, 4 / 15],
    [-16 / 15, 8 / 15, -4 / 15],
    [0, 0, 1],
]
_INPUT = [
    [1, 1.5, -2, -1.5, 1, 0],
    [0, -1, -2.5, -0.5, 1, 0],
    [0, 1, 0.5, -2.5, 1, 0],
    [0, -0.5, -1, 0.5, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 1, 1.5, -2, -1.5, 1],
]
_OUTPUT = [
    [1, 1, 1, 1, 1, 0],
    [0, 1, -1, 2, -0.5, 0],
    [0, 1, 1, 4, 0.25, 0],
    [0, 1, -1, 8, -0.125, 1],
]
# The product at the point 1 on both sides. It alone sees a tile's mean, and every output takes it
# with a factor of one, so it carries the bias.
_MEAN_PRODUCT = 7
_FEWEST_CHANNELS = 128  # With fewer, the transforms cost what the products save.
_FEWEST_TILES = 32  # With fewer, so does reading four times the weights.


def conv3x3(weight: Tensor, bias: Tensor, hardware: Hardware) -> Conv | Winograd:
    """The faster way to a convolution of stride 1, and then ReLU."""
    wide = hardware.onednn and weight.shape[1] >= _FEWEST_CHANNELS
    return (Winograd if wide else Conv)(weight, bias, hardware)


class Winograd:
    def __init__(self, weight: Tensor, bias: Tensor, hardware: Hardware) -> None:
        self._hardware, self._outputs = hardware, len(weight)
        # In bf16 the two ways round so differently that an image would depend on its batch.
        self._plain = Conv(weight, bias, hardware) if hardware.dtype == torch.float32 else None
        self._products = None if self._plain else _products(weight, bias, hardware)

    def __call__(self, x: Tensor) -> Tensor:
        """[B, I, H, W] -> [B, O, H, W], both with their channels last."""
        batch, channels, height, width = x.shape
        tiles = batch * math.ceil(height / 4) * math.ceil(width / 4)
        if self._plain and tiles < _FEWEST_TILES:
            return self._plain(x)
        if self._products is None:
            assert self._plain
            weight, bias = self._plain.weight.to_dense(), self._plain.bias
            self._products = _products(weight, bias, self._hardware)
        if not batch:
            return x.new_empty(0, self._outputs, height, width)
        to_tiles, to_pixels = _transforms(batch, height, width, x.dtype)
        x = to_tiles(x.permute(0, 2, 3, 1).reshape(-1, channels))  # [tiles * 36, I]
        x = self._products(x.view(1, 1, tiles, -1).permute(0, 3, 1, 2))
        x = to_pixels(x.permute(0, 2, 3, 1).reshape(tiles * 36, -1))  # [B * H * W, O]
        return x.relu_().view(batch, height, width, -1).permute(0, 3, 1, 2)


def _products(weight: Tensor, bias: Tensor, hardware: Hardware) -> Conv:
    filters = _on_both_sides(_FILTER) @ weight.reshape(-1, 9).T
    filters = filters.view(-1, weight.shape[1], 1, 1)
    biases = bias.new_zeros(36, len(bias))
    biases[_MEAN_PRODUCT] = bias
    return Conv(
        filters, biases.flatten(), hardware, groups=36, main_group=_MEAN_PRODUCT, relu=False
    )


class _Sums(NamedTuple):
    """Weighted sums of a matrix's rows, in the form that `embedding_bag` reads."""

    rows: Tensor
    starts: Tensor
    factors: Tensor

    @classmethod
    def of(cls, rows: Tensor, factors: Tensor) -> _Sums:
        """Each sum's terms lie along the last dimension. A factor of zero leaves one out."""
        used = factors != 0
        counts = used.sum(-1).flatten()
        return cls(
            rows.expand_as(used)[used].int(), (counts.cumsum(0) - counts).int(), factors[used]
        )

    def __call__(self, x: Tensor) -> Tensor:
        return F.embedding_bag(
            self.rows, x, self.starts, mode="sum", per_sample_weights=self.factors
        )


@lru_cache(64)
def _transforms(batch: int, height: int, width: int, dtype: torch.dtype) -> tuple[_Sums, _Sums]:
    """From pixels to each tile's 36 values, and from their products back to pixels."""
    pixels = torch.arange(batch * height * width, device="cpu").view(batch, height, width)
    padded = F.pad(pixels, (1, 1 + -width % 4, 1, 1 + -height % 4), value=-1)
    tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4).flatten(3)  # [B, H / 4, W / 4, 36]
    sources = tiles[..., None, :]
    to_tiles = _Sums.of(sources, _on_both_sides(_INPUT).to(dtype) * (sources >= 0))

    products = torch.arange(tiles.numel(), device="cpu").view(tiles.shape)
    products = products.repeat_interleave(4, 1).repeat_interleave(4, 2)  # of each pixel's tile
    factors = _on_both_sides(_OUTPUT).to(dtype).view(4, 4, 36).tile(*tiles.shape[:3], 1)
    return to_tiles, _Sums.of(products[:, :height, :width], factors[:, :height, :width])


def _on_both_sides(transform: list) -> Tensor:
    one_side = torch.tensor(transform, dtype=torch.float32, device="cpu")
    return torch.kron(one_side, one_side)
