"""CLIP's vision transformer."""

from typing import Any

import torch
from torch import Tensor

from ctpt.model.hardware import Hardware
from ctpt.model.kernels import Linear
from ctpt.model.transformer import Block, FeedForward, FirstTokenAttention, Norm, attention


class VisionTransformer:
    def __init__(self, visual: Any, hardware: Hardware) -> None:
        *blocks, last = visual.transformer.resblocks
        dtype = hardware.dtype
        self.patch: int = visual.conv1.kernel_size[0]
        self.embed = Linear(visual.conv1.weight.permute(0, 2, 3, 1).flatten(1), None, hardware)
        self.class_token = hardware.place(visual.class_embedding)
        self.positions = hardware.place(visual.positional_embedding)
        self.norm_in = Norm(visual.ln_pre, hardware, dtype)
        self.blocks = [Block(block, hardware, dtype) for block in blocks]
        self.last_block = _ClassTokenBlock(last, hardware)
        self.norm_out = Norm(visual.ln_post, hardware, dtype)
        self.project = Linear(visual.proj.T, None, hardware)

    def __call__(self, pixels: Tensor) -> Tensor:
        """[B, 3, S, S] -> [B, D]."""
        x = self._tokens(pixels)
        for block in self.blocks:
            x = block(x, _attend_to_all)
        return self.project(self.norm_out(self.last_block(x)))

    def _tokens(self, pixels: Tensor) -> Tensor:
        patches = pixels.unfold(2, self.patch, self.patch).unfold(3, self.patch, self.patch)
        x = self.embed(patches.permute(0, 2, 3, 4, 5, 1).flatten(3).flatten(1, 2))  # [B, T - 1, W]
        x = torch.cat([self.class_token.expand(len(x), 1, -1), x], dim=1)
        return self.norm_in(x + self.positions)


def _attend_to_all(qkv: Tensor, heads: int) -> Tensor:
    q, k, v = qkv.chunk(3, dim=-1)
    return attention(q, k, v, heads)


class _ClassTokenBlock:
    """The last block, of which only the class token is read: [B, T, W] -> [B, W]."""

    def __init__(self, block: Any, hardware: Hardware) -> None:
        stock = block.attn
        weights, biases = stock.in_proj_weight.chunk(3), stock.in_proj_bias.chunk(3)
        self.norm = Norm(block.ln_1, hardware, hardware.dtype)
        self.attend = FirstTokenAttention(weights, biases, stock.num_heads, hardware)
        self.out = Linear(stock.out_proj.weight, stock.out_proj.bias, hardware)
        self.feed_forward = FeedForward(block, hardware, hardware.dtype)

    def __call__(self, x: Tensor) -> Tensor:
        return self.feed_forward(self.out(self.attend(self.norm(x)), residual=x[:, 0]))
