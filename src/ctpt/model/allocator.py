"""Keeping freed activations for the next layer, in place of faulting their pages in again."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def reuse_freed_memory() -> None:
    """Let glibc keep 256 MB that the process has freed, unless the user has tuned it.

    By itself it keeps 64 MB at most, which a ViT's block can just exceed. See mallopt(3).
    """
    tuned = any(name.startswith(("MALLOC_TRIM", "MALLOC_MMAP")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not tuned:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # Larger blocks always go back to the system.
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
