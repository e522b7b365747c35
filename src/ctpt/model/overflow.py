"""What half precision cannot hold is computed again in fp32."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar

import torch
from torch import Tensor

from ctpt.errors import NumericalError
from ctpt.model.backbone import Backbone
from ctpt.model.prompted import PromptedClip
from ctpt.model.transfer import download

type Compute = Callable[[Backbone, slice], Tensor]

_enclosed = ContextVar("enclosed", default=False)


def redo_overflows(backbone: Backbone, compute: Compute, what: str) -> Tensor:
    """`compute` gives a result [B, ...] for a slice of its inputs. Each row is retried alone.

    A call inside another leaves its rows to the outer one. All steps of a row are then redone in
    fp32, and the host waits for the device only once.
    """
    if _enclosed.get():
        return compute(backbone, slice(None))
    with _enclosing(backbone):
        return _mended(compute(backbone, slice(None)), backbone, compute, what)


def queue(backbone: Backbone, compute: Compute, what: str) -> Callable[[], Tensor]:
    """As `redo_overflows`, but only the call that is returned waits. Its result is on the CPU."""
    with _enclosing(backbone):
        wait = download(compute(backbone, slice(None)))

    def result() -> Tensor:
        with _enclosing(backbone):
            return _mended(wait(), backbone, compute, what)

    return result


@contextmanager
def _enclosing(backbone: Backbone) -> Iterator[None]:
    token = _enclosed.set(True)
    try:
        with backbone.hardware.isolated():
            yield
    finally:
        _enclosed.reset(token)


def _mended(results: Tensor, backbone: Backbone, compute: Compute, what: str) -> Tensor:
    # A sum is not finite if one of its terms is not, and it needs no copy of the results.
    finite = results.reshape(len(results), -1).sum(1).isfinite()
    for row in (~finite).nonzero()[:, 0].tolist():
        with backbone.in_fp32.hardware.isolated():
            results[row] = compute(backbone.in_fp32, slice(row, row + 1))[0]
        if not results[row].isfinite().all():
            raise not_finite(what)
    return results


def on_its_own(compute: Callable[[], Tensor]) -> Tensor:
    """For a result that is kept, and so must be finite whatever call encloses it."""
    return Context().run(compute)


def check_finite(result: Tensor, what: str) -> None:
    if not (_enclosed.get() or result.isfinite().all()):
        raise not_finite(what)


def add_gradient(model: PromptedClip, terms: Callable[[PromptedClip], Tensor]) -> Tensor:
    """Add the gradient of the first of `terms` [N] to the learner's, and return the terms.

    No step is skipped, so a resumed run takes the steps of an unbroken one.
    """
    parameters = list(model.learner.parameters())

    def compute(backbone: Backbone, _: slice) -> Tensor:
        with torch.enable_grad():
            values = terms(model.on(backbone))
            parts = torch.autograd.grad(values[0], parameters)
        return torch.cat([values.detach(), *(part.flatten() for part in parts)])[None]

    found, sizes = (
        redo_overflows(model.backbone, compute, "The gradient")[0],
        [p.numel() for p in parameters],
    )
    values, *parts = found.split([len(found) - sum(sizes), *sizes])
    for parameter, part in zip(parameters, parts, strict=True):
        before = 0 if parameter.grad is None else parameter.grad
        parameter.grad = before + part.view_as(parameter)
    return values


def not_finite(what: str) -> NumericalError:
    return NumericalError(
        f"{what} is not finite, even in fp32. Check the weights, the learning rate and lambda."
    )
