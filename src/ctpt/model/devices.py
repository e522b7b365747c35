"""Finding the device, and telling a user whose torch cannot use their GPU what to install."""

import os
import re

import torch

from ctpt.checks import choose
from ctpt.errors import InputError
from ctpt.notes import note


def find_device(name: str | torch.device) -> torch.device:
    kind, _, index = str(name).partition(":")
    kind = choose("device", kind, ["auto", "cpu", "cuda"])
    if kind == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = _why_unavailable()
        if kind == "cuda":
            raise InputError(
                f"Device {str(name)!r} was asked for, but torch finds no GPU. "
                + (cause or "Use 'cpu'.")
            )
        if cause:
            note(f"Running on the CPU. {cause}")
        return torch.device("cpu")
    index = index or os.environ.get("LOCAL_RANK") or str(torch.cuda.current_device())
    if not index.isdigit() or int(index) >= torch.cuda.device_count():
        raise InputError(f"There is no cuda:{index} among {torch.cuda.device_count()} GPUs.")
    _check_kernels(int(index))
    return torch.device("cuda", int(index))


def _why_unavailable() -> str | None:
    """Torch counts GPUs through the driver's management library, which works where CUDA fails."""
    if not (torch.version.cuda and torch.cuda.device_count()):
        return None
    return (
        f"This machine has a GPU, but its driver cannot start CUDA {torch.version.cuda}. "
        f"Update the driver (CUDA 13 needs 580 or later), or run: {_install('cu126')}"
    )


def _check_kernels(index: int) -> None:
    if not torch.version.cuda:  # ROCm names its architectures in another way
        return
    major, minor = torch.cuda.get_device_capability(index)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # Machine code serves later cards of its own generation. PTX serves all later cards.
    usable = (
        (int(high), int(low)) <= (major, minor) and (kind == "compute" or int(high) == major)
        for kind, high, low in built
    )
    if built and not any(usable):
        raise InputError(
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)}."
            f" Use the device 'cpu', or run: {_install('cu126' if major < 10 else 'cu130')}"
        )


def _install(build: str) -> str:
    index = f"https://download.pytorch.org/whl/{build}"
    return f"pip install --force-reinstall torch torchvision --index-url {index}"
