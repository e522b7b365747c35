"""oneDNN's products inside a model that we do not know, with no change to its modules."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ctpt.model.kernels import onednn

type Packed = dict[Tensor, Tensor]  # a tensor is hashed by its identity


class OnednnLinear(TorchFunctionMode):
    """While it is entered, this thread's frozen fp32 linear layers go to oneDNN.

    Given `packed`, it keeps a copy of each weight there, in the layout that oneDNN reads fastest.
    """

    def __init__(self, packed: Packed | None = None) -> None:
        super().__init__()
        self._linear = partial(_linear, packed)

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (self._linear if func is F.linear else func)(*args, **(kwargs or {}))


def _linear(
    packed: Packed | None, input: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    fixed = [weight] if bias is None else [weight, bias]
    frozen = all(type(x) in (Tensor, torch.nn.Parameter) and not x.requires_grad for x in fixed)
    fp32 = all(x.dtype == torch.float32 for x in (input, *fixed))
    usual = weight.ndim == 2 and input.ndim > 1 and (bias is None or bias.shape == weight.shape[:1])
    if not (frozen and fp32 and usual) or torch.is_autocast_enabled("cpu"):
        return F.linear(input, weight, bias)
    # Any other tensor than a parameter may be made anew for each call.
    if packed is not None and isinstance(weight, torch.nn.Parameter) and not input.requires_grad:
        if weight not in packed:
            packed[weight] = onednn.pack_linear(weight.contiguous())
        weight = packed[weight]
    # Reshaped out here, because a view that a Function returns cannot be changed in place.
    rows = _Product.apply(input.flatten(0, -2), weight, bias)
    return rows.view(*input.shape[:-1], len(weight))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return onednn.linear(x, weight, None if bias is None else bias.contiguous())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Product.apply(gradient, ctx.weight.T, None), None, None
