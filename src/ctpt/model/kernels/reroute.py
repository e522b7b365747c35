"""oneDNN's products inside a model that we do not know, with no change to its modules."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ctpt.model.kernels import onednn


class OnednnLinear(TorchFunctionMode):
    """While it is entered, this thread's frozen fp32 linear layers go to oneDNN."""

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_linear if func is F.linear else func)(*args, **(kwargs or {}))


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    fixed = [weight] if bias is None else [weight, bias]
    plain = all(type(x) in (Tensor, torch.nn.Parameter) and not x.requires_grad for x in fixed)
    if plain and weight.dtype == torch.float32 and weight.ndim == 2 and input.ndim > 1:
        return _Product.apply(input, weight, bias)
    return F.linear(input, weight, bias)


class _Product(torch.autograd.Function):
    """The weights are not packed. That is a twentieth slower, and saves a second copy of them."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return onednn.linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return onednn.linear(gradient, ctx.weight.T, None), None, None
