"""Gradients that survive fp16, and their sum over the ranks."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor

from ctpt import ranks
from ctpt.errors import NumericalError
from ctpt.model.hardware import Hardware

_FP16_SCALES = (1024.0, 32.0, 1.0, 1 / 32)


def gradient(loss: Tensor, parameters: Sequence[Tensor], hardware: Hardware) -> Tensor:
    """The gradient as one vector. In fp16 the loss gets the largest scale that does not overflow.

    No scale is remembered and no step is skipped, so a resumed run takes the same steps.
    """
    scales = _FP16_SCALES if hardware.precision == "fp16" else (1.0,)
    for scale in scales:
        outer, retain = torch.full_like(loss, scale), scale != scales[-1]
        parts = torch.autograd.grad(loss, parameters, outer, retain_graph=retain)
        flat = torch.cat([part.flatten() for part in parts]) / scale
        if flat.isfinite().all():
            return flat
    raise not_finite("The gradient", hardware)


def set_gradient(parameters: Sequence[Tensor], flat: Tensor) -> None:
    parts = flat.split([parameter.numel() for parameter in parameters])
    for parameter, part in zip(parameters, parts, strict=True):
        parameter.grad = part.view_as(parameter)


def sum_over_ranks(values: Tensor) -> Tensor:
    if ranks.count() == 1:
        return values
    ranks.connect()
    total = values.to("cpu", copy=True)
    dist.all_reduce(total)
    return total.to(values.device)


def not_finite(what: str, hardware: Hardware) -> NumericalError:
    other = "" if hardware.precision == "fp32" else ", or set TRAINER.CTPT.PREC fp32"
    return NumericalError(
        f"{what} is not finite in {hardware.precision}. Lower the learning rate or lambda{other}."
    )
