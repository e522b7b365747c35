"""The processes that `torchrun` starts. Without it there is one, and nothing here talks."""

import atexit
import os
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch import Tensor

from ctpt.errors import CtptError


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if count() > 1 else 0


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def connect() -> None:
    """Join the other ranks. Only small tensors and objects travel, so gloo serves GPUs too."""
    if count() > 1 and not dist.is_initialized():
        dist.init_process_group("gloo", timeout=timedelta(days=1))  # ranks can end hours apart
        atexit.register(_disconnect)


def _disconnect() -> None:
    # Gloo's threads need the GIL to free the last message, and torch may join them holding it.
    # A barrier would also release it, but a rank that has failed must not wait for the others.
    time.sleep(0.5)
    if dist.is_initialized():
        dist.destroy_process_group()


def gather[T](value: T) -> list[T]:
    """Every rank's `value`, on every rank, once all have arrived."""
    if count() == 1:
        return [value]
    connect()
    values: list[Any] = [None] * count()
    dist.all_gather_object(values, value)
    return values


def share[T](items: Sequence[T]) -> Sequence[T]:
    """This rank's part."""
    return items[rank() :: count()]


def total(values: Tensor) -> Tensor:
    """The sum over the ranks, on every rank."""
    if count() == 1:
        return values
    connect()
    summed = values.to("cpu", copy=True)
    dist.all_reduce(summed)
    return summed.to(values.device)


def on_first[T](action: Callable[[], T]) -> T:
    """Run `action` on rank 0. Every rank gets its result, or raises its error."""
    outcome: Any = None
    try:
        outcome = action() if rank() == 0 else None
    except (CtptError, OSError) as error:
        outcome = error
    outcome = gather(outcome)[0]
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
