"""CUDA's fp16 arithmetic on a CPU: sums in fp32, and every stored tensor in fp16.

A CPU's own attention keeps its probabilities and the gradient of its scores in fp32, and so hides
the underflow that CUDA's fused kernels have.
"""

import math
from functools import partial

import torch
import torch.nn.functional as F

from ctpt.model.hardware import Hardware
from ctpt.model.kernels import reroute


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v, mask):
        scores = q.float() @ k.float().mT / math.sqrt(q.shape[-1])
        probabilities = (scores if mask is None else scores + mask).softmax(-1)
        out = (_rounded(probabilities) @ v.float()).half()
        ctx.save_for_backward(q, k, v, probabilities, out)
        return out

    @staticmethod
    def backward(ctx, gradient):
        q, k, v, probabilities, out, gradient = (x.float() for x in (*ctx.saved_tensors, gradient))
        centred = gradient @ v.mT - (gradient * out).sum(-1, keepdim=True)
        of_scores = _rounded(probabilities * centred) / math.sqrt(q.shape[-1])
        found = of_scores @ k, of_scores.mT @ q, _rounded(probabilities).mT @ gradient
        return *(x.half() for x in found), None


def _rounded(x):
    return x.half().float()


def _summed_in_fp32(function, in_fp32):
    def call(*args, **kwargs):
        if not any(torch.is_tensor(x) and x.dtype == torch.float16 for x in args):
            return function(*args, **kwargs)
        wide = (x.float() if torch.is_tensor(x) and x.is_floating_point() else x for x in args)
        return in_fp32(*wide, **kwargs).half()

    return call


def imitate_cuda(monkeypatch):
    # oneDNN's products take half the time of torch's on AMD.
    linear = partial(reroute._linear, None) if Hardware.select("cpu").onednn_linear else F.linear
    for name, in_fp32 in {"linear": linear, "conv2d": F.conv2d, "embedding": F.embedding}.items():
        monkeypatch.setattr(F, name, _summed_in_fp32(getattr(F, name), in_fp32))
    attention = F.scaled_dot_product_attention

    def fused(q, k, v, mask=None, *more, **options):
        if q.dtype == torch.float16:
            return _Attention.apply(q, k, v, mask)
        return attention(q, k, v, mask, *more, **options)

    monkeypatch.setattr(F, "scaled_dot_product_attention", fused)
