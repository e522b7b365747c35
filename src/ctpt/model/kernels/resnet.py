"""CLIP's ResNet."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt.model.hardware import Hardware
from ctpt.model.kernels.conv import Conv, fold_norm
from ctpt.model.kernels.layers import Linear
from ctpt.model.kernels.rounding import typical_pixels
from ctpt.model.kernels.transformer import FirstTokenAttention
from ctpt.model.kernels.winograd import conv3x3

_STRIDE = 32  # pixels to a token of the pooling


class ResNet:
    def __init__(self, visual: Any, hardware: Hardware, consume: bool) -> None:
        layers = [visual.layer1, visual.layer2, visual.layer3, visual.layer4]
        pool = visual.attnpool
        qkv = [pool.q_proj, pool.k_proj, pool.v_proj]
        first = Conv(*_folded(visual, 1), hardware.for_pixels, stride=2)
        self.stem = [first, *(conv3x3(*_folded(visual, i), hardware) for i in (2, 3))]
        blocks = [_Bottleneck(block, hardware) for layer in layers for block in layer]
        large = len(visual.layer1) + len(visual.layer2) + 1  # blocks that read large feature maps
        self.early_blocks, self.late_blocks = blocks[:large], blocks[large:]
        self.hardware = hardware
        self.positions = hardware.place(pool.positional_embedding)
        self.pool = FirstTokenAttention(
            [part.weight for part in qkv], [part.bias for part in qkv], pool.num_heads, hardware
        )
        self.project = Linear(pool.c_proj.weight, pool.c_proj.bias, hardware)
        # In bf16, each `Conv` rounds its weights to suit its first input.
        if hardware.dtype == torch.bfloat16:
            size = _STRIDE * math.isqrt(len(self.positions) - 1)
            self._late(self._early(typical_pixels(size).to(hardware.device)))
        if consume:
            visual.to("meta")

    def __call__(self, pixels: Tensor, _: Sequence[Tensor] = ()) -> Tensor:
        """[B, 3, S, S] -> [B, D]."""
        if not pixels.is_cpu:
            return self._late(self._early(pixels))
        # A CPU's caches hold the early feature maps of few views, and the late weights serve many.
        few = torch.get_num_threads() * 4 // self.hardware.dtype.itemsize
        return self._late(torch.cat([self._early(part) for part in pixels.split(few)]))

    def _early(self, pixels: Tensor) -> Tensor:
        x = pixels.to(self.hardware.for_pixels.dtype, memory_format=torch.channels_last)
        for conv in self.stem:
            x = conv(x)
        x = F.avg_pool2d(x, 2)
        for block in self.early_blocks:
            x = block(x)
        return x

    def _late(self, x: Tensor) -> Tensor:
        for block in self.late_blocks:
            x = block(x)
        x = x.flatten(2).mT  # [B, T - 1, W]
        x = torch.cat([x.mean(1, keepdim=True), x], dim=1) + self.positions
        return self.project(self.pool(x))


class _Bottleneck:
    def __init__(self, block: Any, hardware: Hardware) -> None:
        self.stride: int = block.stride
        self.narrow, self.widen = (Conv(*_folded(block, i), hardware) for i in (1, 3))
        self.spatial = conv3x3(*_folded(block, 2), hardware)
        self.shortcut = None
        if block.downsample is not None:
            _, conv, norm = block.downsample
            self.shortcut = Conv(*fold_norm(conv, norm), hardware, relu=False)

    def __call__(self, x: Tensor) -> Tensor:
        y = self.spatial(self.narrow(x))
        if self.stride > 1:
            x, y = F.avg_pool2d(x, self.stride), F.avg_pool2d(y, self.stride)
        return self.widen(y, residual=x if self.shortcut is None else self.shortcut(x))


def _folded(owner: Any, number: int) -> tuple[Tensor, Tensor]:
    return fold_norm(getattr(owner, f"conv{number}"), getattr(owner, f"bn{number}"))
