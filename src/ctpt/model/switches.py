"""Torch's process-wide switches, changed while we compute and then put back."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch


class Override:
    """Holds while any thread is inside. The first to enter sets, and the last to leave restores."""

    def __init__(self, change: Callable[[ExitStack], None]) -> None:
        self._change = change
        self._lock = threading.Lock()
        self._undo = ExitStack()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._change(self._undo)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


@Override
def exact_products(undo: ExitStack) -> None:
    backends: Any = torch.backends
    for kernel in (backends.cuda.matmul, backends.mkldnn.matmul, backends.mkldnn.conv):
        _make_exact(kernel, undo)


@Override
def exact_cudnn_convolutions(undo: ExitStack) -> None:
    cudnn: Any = torch.backends.cudnn
    _make_exact(cudnn.conv, undo)


@Override
def fp32_by_default(undo: ExitStack) -> None:
    if (before := torch.get_default_dtype()) != torch.float32:
        undo.callback(torch.set_default_dtype, before)
        torch.set_default_dtype(torch.float32)


@Override
def no_cudnn_attention(undo: ExitStack) -> None:
    """cuDNN's backward pass gives NaN once a row's logsumexp is under -88.7 (pytorch#196678)."""
    cuda = torch.backends.cuda
    undo.callback(cuda.enable_cudnn_sdp, cuda.cudnn_sdp_enabled())
    cuda.enable_cudnn_sdp(False)


def _make_exact(kernel: Any, undo: ExitStack) -> None:
    if kernel.fp32_precision not in ("none", "ieee"):
        undo.callback(_restore, kernel, kernel.fp32_precision)
        kernel.fp32_precision = "ieee"


def _restore(kernel: Any, precision: str) -> None:
    """A switch that only followed `torch.backends.fp32_precision` must go on following it."""
    kernel.fp32_precision = "none"
    if kernel.fp32_precision != precision:
        kernel.fp32_precision = precision
