"""The parts that CLIP's text and image transformers share."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ctpt.model.hardware import Hardware
from ctpt.model.kernels.layers import Linear

type Attend = Callable[[Tensor, int], Tensor]  # packed q, k, v [B, T, 3W] and heads -> [B, T, W]

CPU_ROWS = 1024  # More make a hidden layer so large that each one is fresh memory.
QUICK_GELU = 1.702  # x * sigmoid(1.702 x) = silu(1.702 x) / 1.702, so the weights absorb it


class Norm:
    def __init__(self, norm: nn.LayerNorm, hardware: Hardware, dtype: torch.dtype) -> None:
        self.weight = hardware.place(norm.weight, dtype)
        self.bias = hardware.place(norm.bias, dtype)

    def __call__(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.weight.shape, self.weight.to(x.dtype), self.bias.to(x.dtype))


class FeedForward:
    """The second half of a residual block. `dtype` is that of the residual stream."""

    def __init__(self, block: Any, hardware: Hardware, dtype: torch.dtype) -> None:
        up, down = block.mlp.c_fc, block.mlp.c_proj
        self.norm = Norm(block.ln_2, hardware, dtype)
        exact = isinstance(block.mlp.gelu, nn.GELU)
        factor, activation = (1.0, "gelu") if exact else (QUICK_GELU, "silu")
        self.up = Linear(up.weight.float() * factor, up.bias.float() * factor, hardware, activation)
        self.down = Linear(down.weight.float() / factor, down.bias, hardware)

    def __call__(self, x: Tensor) -> Tensor:
        if x.is_cpu and x.shape[:-1].numel() > 1.5 * CPU_ROWS:
            rows = x.flatten(0, -2)
            # The backward pass of `tensor_split` would fill and add a whole tensor for each part.
            parts = rows.chunk(math.ceil(len(rows) / CPU_ROWS))
            return torch.cat([self(part) for part in parts]).view_as(x)
        return self.down(self.up(self.norm(x)), residual=x)


class Block:
    """A residual block whose caller decides which tokens attend to which."""

    def __init__(self, block: Any, hardware: Hardware, dtype: torch.dtype) -> None:
        attention = block.attn
        self.heads: int = attention.num_heads
        self.norm = Norm(block.ln_1, hardware, dtype)
        self.qkv = Linear(attention.in_proj_weight, attention.in_proj_bias, hardware)
        self.out = Linear(attention.out_proj.weight, attention.out_proj.bias, hardware)
        self.feed_forward = FeedForward(block, hardware, dtype)

    def __call__(self, x: Tensor, attend: Attend, rows: Tensor | None = None) -> Tensor:
        """[B, T, W] -> [B, T, W], or only the tokens that `rows` lists."""
        attended = attend(self.qkv(self.norm(x)), self.heads)
        if rows is not None:
            x, attended = x.index_select(1, rows), attended.index_select(1, rows)
        return self.feed_forward(self.out(attended, residual=x))


def take_blocks(
    stock: Sequence[nn.Module], hardware: Hardware, dtype: torch.dtype, consume: bool
) -> list[Block]:
    """With `consume`, each stock block is emptied once it is read, so no weight is held twice."""
    blocks = []
    for block in stock:
        blocks.append(Block(block, hardware, dtype))
        if consume:
            block.to("meta")
    return blocks


def attention(q: Tensor, k: Tensor, v: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    """Fused multi-head attention: [B, Q, W] over [B, K, W] -> [B, Q, W]."""
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)


class FirstTokenAttention:
    """Self-attention for the first token alone: [B, T, W] -> [B, W].

    With one query no token needs a key or a value. The key matrix is applied to the query, and
    the value matrix to the weighted mean of the tokens. The keys' bias cancels in the softmax.
    """

    def __init__(
        self, weights: list[Tensor], biases: list[Tensor], heads: int, hardware: Hardware
    ) -> None:
        """`weights` and `biases` are those of the query, the key and the value."""
        self.query = Linear(weights[0], biases[0], hardware)
        self.key, self.value = (hardware.place(w).unflatten(0, (heads, -1)) for w in weights[1:])
        self.value_bias = hardware.place(biases[2])

    def __call__(self, x: Tensor) -> Tensor:
        x, (heads, depth, _) = x.to(self.key.dtype), self.key.shape
        query = self.query(x[:, 0]).unflatten(-1, (heads, depth)) * depth**-0.5
        probes = torch.einsum("bhd,hdw->bhw", query, self.key)
        means = (probes @ x.mT).softmax(-1) @ x  # [B, H, W]
        return torch.einsum("bhw,hdw->bhd", means, self.value).flatten(1) + self.value_bias
