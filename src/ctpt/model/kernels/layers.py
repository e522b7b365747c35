"""Frozen linear and convolution layers, each with its activation and residual sum.

On an x86 CPU the weights are packed for oneDNN once, and each layer is a single fused call.
"""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from ctpt.model.hardware import Hardware

_TYPICAL_ROWS = 1024  # oneDNN picks a weight layout for one size of input; others reuse it


class Linear:
    """`x @ weight.T + bias`, then SiLU or a residual sum. Differentiable in `x` alone."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, hardware: Hardware, silu: bool = False
    ) -> None:
        self.hardware = hardware
        self.silu = silu
        self.weight = hardware.place(weight).contiguous()
        self.bias = None if bias is None else hardware.place(bias)
        if hardware.onednn:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, _TYPICAL_ROWS)

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        x = x.to(self.weight.dtype)
        if not self.weight.is_mkldnn:
            y = F.linear(x, self.weight, self.bias)
        elif x.requires_grad:
            y = _PackedProduct.apply(x, self)
        elif residual is None:
            return self.packed(x, "swish" if self.silu else "none")
        elif residual.dtype == x.dtype:
            add = torch.ops.mkldnn._linear_pointwise.binary
            return add(x.contiguous(), residual.contiguous(), self.weight, self.bias, "add")
        else:
            y = self.packed(x)
        if residual is not None:
            return residual + y
        return F.silu(y) if self.silu else y

    def packed(self, x: Tensor, activation: str = "none") -> Tensor:
        product = torch.ops.mkldnn._linear_pointwise.default
        return product(x.contiguous(), self.weight, self.bias, activation, [], "")

    @cached_property
    def transposed(self) -> "Linear":
        return Linear(self.weight.to_dense().T, None, self.hardware)


class _PackedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Linear) -> Tensor:
        ctx.layer = layer
        return layer.packed(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.transposed(gradient), None


class Conv:
    """A convolution with its batch norm folded in, then a residual sum and ReLU."""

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
        self.relu = relu
        self.padding, self.stride = list(map(int, conv.padding)), list(conv.stride)
        self.weight = hardware.place(weight).contiguous(memory_format=torch.channels_last)
        self.bias = hardware.place(bias)
        self.onednn = hardware.onednn

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """`residual`, if given, is overwritten."""
        if not self.onednn:
            y = F.conv2d(x, self.weight, self.bias, self.stride, self.padding)
            y = y if residual is None else residual.add_(y)
            return y.relu_() if self.relu else y
        geometry = (self.padding, self.stride, [1, 1], 1)
        if not self.weight.is_mkldnn:  # the best layout depends on the size of the input
            pack = torch.ops.mkldnn._reorder_convolution_weight
            self.weight = pack(self.weight, *geometry, list(x.shape))
        layer = (x, self.weight, self.bias, *geometry)
        activation: tuple[str, list, str] = ("relu" if self.relu else "none", [], "")
        if residual is None:
            return torch.ops.mkldnn._convolution_pointwise.default(*layer, *activation)
        add = torch.ops.mkldnn._convolution_pointwise_.binary
        return add(residual, *layer, "add", None, *activation)
