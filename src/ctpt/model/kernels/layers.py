"""Frozen linear layers, each with its activation or residual sum.

With AVX-512 the weights are packed for oneDNN once, and each layer is a single fused call.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt.model.hardware import Hardware
from ctpt.model.kernels import onednn

_in_bf16 = ContextVar("in_bf16", default=False)


@contextmanager
def gradients_in_bf16(enabled: bool) -> Iterator[None]:
    """The packed layers' products, in a backward pass on this thread. Its sums stay in fp32."""
    token = _in_bf16.set(enabled)
    try:
        yield
    finally:
        _in_bf16.reset(token)


class Linear:
    """`x @ weight.T + bias`, then an activation or a residual sum. Differentiable in `x` alone."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, hardware: Hardware, activation: str = ""
    ) -> None:
        self.hardware = hardware
        self.activation = activation
        # Packing makes a copy of its own.
        self.weight = hardware.place(weight, copy=not hardware.onednn_linear).contiguous()
        self.bias = None if bias is None else hardware.place(bias)
        if hardware.onednn_linear:
            self.weight = onednn.pack_linear(self.weight)
        self._transposed: dict[Hardware, Linear | None] = {}

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        x = x.to(self.weight.dtype)
        if not self.weight.is_mkldnn:
            y = F.linear(x, self.weight, self.bias)
        elif x.requires_grad:
            y = _PackedProduct.apply(x, self)
        elif residual is None:
            return onednn.linear(x, self.weight, self.bias, self.activation)
        elif residual.dtype == x.dtype:
            return onednn.linear_add(x, self.weight, self.bias, residual)
        else:
            y = onednn.linear(x, self.weight, self.bias)
        if residual is not None:
            return residual + y
        return getattr(F, self.activation)(y) if self.activation else y

    def transposed(self) -> Linear:
        """It is kept, but in fp32 only from the second call on: `static` makes just one."""
        hardware = replace(self.hardware, precision="bf16") if _in_bf16.get() else self.hardware
        layer = self._transposed.get(hardware) or Linear(self.weight.to_dense().T, None, hardware)
        keep = _in_bf16.get() or hardware in self._transposed
        self._transposed[hardware] = layer if keep else None
        return layer


class _PackedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Linear) -> Tensor:
        ctx.layer = layer
        return onednn.linear(x, layer.weight, layer.bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.transposed()(gradient), None
