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
    frozen = all(type(x) in (Tensor, torch.nn.Parameter) and not x.requires_grad for x in fixed)
    fp32 = all(x.dtype == torch.float32 for x in (input, *fixed))
    usual = weight.ndim == 2 and input.ndim > 1 and (bias is None or bias.shape == weight.shape[:1])
    if not (frozen and fp32 and usual) or torch.is_autocast_enabled("cpu"):
        return F.linear(input, weight, bias)
    # Reshaped out here, because a view that a Function returns cannot be changed in place.
    rows = _Product.apply(input.flatten(0, -2), weight, bias)
    return rows.view(*input.shape[:-1], len(weight))


class _Product(torch.autograd.Function):
    """The weights are not packed. That is a twentieth slower, and saves a second copy of them."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return onednn.linear(x, weight, None if bias is None else bias.contiguous())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Product.apply(gradient, ctx.weight.T, None), None, None
