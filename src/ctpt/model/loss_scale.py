"""Loss scaling inside an encoder's backward pass, so that any loss keeps its gradient in fp16."""

from typing import Any

import torch
from torch import Tensor

# The gradients of all rows add up in the tokens that they share, so the sum of their peaks is
# scaled to these. fp16 ends just under 2^16, and the ViT's backward pass enlarges a gradient.
TEXT_TOTAL = 2.0**15
IMAGE_TOTAL = 2.0**9


class LossScale:
    """Multiplies the gradient at an encoder's outputs, and divides it again at the inputs.

    Each entry of the first dimension gets its own factor, worked out from the gradient that
    arrives. A power of two changes no digit, and nothing is remembered between steps.
    """

    factor: Tensor  # [B]

    def __init__(self, total: float) -> None:
        self.total = total

    def input(self, x: Tensor) -> Tensor:
        """[B, ...], unchanged."""
        if x.requires_grad and torch.is_grad_enabled():
            x = x.view_as(x)
            x.register_hook(lambda gradient: gradient / self.factor_like(gradient))
        return x

    def outputs(self, *ys: Tensor) -> tuple[Tensor, ...]:
        """Each [B, ..., D] in fp32, unchanged."""
        return _Scale.apply(self, *ys) if any(y.requires_grad for y in ys) else ys

    def factor_like(self, x: Tensor) -> Tensor:
        return self.factor.view(-1, *[1] * (x.ndim - 1))


class _Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scale: LossScale, *ys: Tensor) -> tuple[Tensor, ...]:
        ctx.scale = scale
        return tuple(y.view_as(y) for y in ys)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        peaks = torch.cat([g.abs().amax(-1).flatten(1) for g in gradients], dim=1)  # [B, rows]
        ctx.scale.factor = (ctx.scale.total / peaks.sum(1).clamp(min=1e-30)).log2().floor().exp2()
        return None, *(g * ctx.scale.factor_like(g) for g in gradients)
