"""Copying to and from a device without waiting for the work that is queued there."""

from collections.abc import Callable

import torch
from torch import Tensor

_MOST_PINNED = 256 << 20  # bytes, as torch never gives pinned memory back


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    if tensor.is_cpu and device.type == "cuda" and tensor.nbytes <= _MOST_PINNED:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def download(tensor: Tensor) -> Callable[[], Tensor]:
    """Queue a copy to the CPU. The call that is returned waits for it, and for no later work."""
    if not tensor.is_cuda:
        return tensor.cpu
    pinned = tensor.to("cpu", non_blocking=True)
    copied = torch.cuda.current_stream(tensor.device).record_event()

    def wait() -> Tensor:
        copied.synchronize()
        return pinned.clone()  # answers that the caller keeps must not hold pinned memory

    return wait
