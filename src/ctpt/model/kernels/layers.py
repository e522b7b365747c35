"""Frozen linear and convolution layers, each with its activation and residual sum.

On an x86 CPU the weights are packed for oneDNN once, and each layer is a single fused call.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from ctpt.model.hardware import Hardware
from ctpt.model.kernels import onednn
from ctpt.model.kernels.rounding import round_keeping_means


class Linear:
    """`x @ weight.T + bias`, then an activation or a residual sum. Differentiable in `x` alone."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, hardware: Hardware, activation: str = ""
    ) -> None:
        self.hardware = hardware
        self.activation = activation
        # Packing makes a copy of its own.
        self.weight = hardware.place(weight, copy=not hardware.onednn).contiguous()
        self.bias = None if bias is None else hardware.place(bias)
        if hardware.onednn:
            self.weight = onednn.pack_linear(self.weight)
        self._transposed: Linear | None = None
        self._transposed_before = False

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

    def transposed(self) -> "Linear":
        """It is kept from the second call on, as `static` takes just one backward pass."""
        layer = self._transposed or Linear(self.weight.to_dense().T, None, self.hardware)
        if self._transposed_before:
            self._transposed = layer
        self._transposed_before = True
        return layer


class _PackedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Linear) -> Tensor:
        ctx.layer = layer
        return onednn.linear(x, layer.weight, layer.bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.transposed()(gradient), None


class Conv:
    """A convolution with its batch norm folded in, then a residual sum and ReLU.

    In bf16 the weights are rounded to suit the first input, which must therefore be a typical one.
    """

    def __init__(self, conv: nn.Conv2d, norm: Any, hardware: Hardware, relu: bool = True) -> None:
        mean, variance = norm.running_mean.float(), norm.running_var.float()
        weight, bias = fuse_conv_bn_weights(
            conv.weight.float(),
            None,
            mean,
            variance,
            norm.eps,
            norm.weight.float(),
            norm.bias.float(),
        )
        self.relu, self.onednn = relu, hardware.onednn
        self.padding, self.stride = list(map(int, conv.padding)), list(conv.stride)
        self.weight = hardware.place(weight).contiguous(memory_format=torch.channels_last)
        self.bias = hardware.place(bias)
        self._exact = None
        if hardware.dtype == torch.bfloat16:
            self._exact = [hardware.place(x, torch.float32, copy=False) for x in (weight, bias)]

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """`residual`, if given, is overwritten."""
        x = x.to(self.weight.dtype)
        if self._exact:
            weight, bias = self._exact
            self.weight.copy_(
                round_keeping_means(weight, bias - self.bias, x.float().mean((0, 2, 3)))
            )
            self._exact = None
        if not self.onednn:
            y = F.conv2d(x, self.weight, self.bias, self.stride, self.padding)
            y = y if residual is None else residual.add_(y)
            return y.relu_() if self.relu else y
        geometry = (self.padding, self.stride, [1, 1], 1)
        if not self.weight.is_mkldnn:  # the best layout depends on the size of the input
            self.weight = onednn.pack_conv(self.weight, geometry, x)
        return onednn.conv(x, self.weight, self.bias, geometry, residual, self.relu)
