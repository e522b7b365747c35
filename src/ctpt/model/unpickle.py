"""Reading a file from `torch.save` without running anything that it names.

CoOp's checkpoints hold live scheduler and optimiser objects, which `weights_only` refuses. Here
tensors and plain containers are rebuilt, and every other object becomes a placeholder.
"""

import pickle
import zipfile
import zlib
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from ctpt.errors import InputError, MissingError
from ctpt.paths import is_file


class Placeholder:
    """Takes whatever pickle does to build an object, and keeps none of it."""

    def _ignore(self, *args: Any, **kwargs: Any) -> None:
        pass

    __init__ = __call__ = __setstate__ = __setitem__ = append = extend = add = _ignore


class InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            rebuild = torch._utils._rebuild_tensor  # from a storage, offset, size and stride
            return lambda *layout: rebuild(*layout[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        return type("Placeholder", (Placeholder,), {})  # a new class, as pickle can alter one


_PICKLE = SimpleNamespace(
    __name__="inert_pickle",
    Unpickler=InertUnpickler,
    load=lambda file, **options: InertUnpickler(file, **options).load(),
)


def load_inert(path: Path) -> Any:
    """The file's content, with its tensors on the CPU."""
    if not is_file(path):
        raise MissingError(f"No such file: {path}")
    with explaining_damage(path):
        if is_torchscript(path):  # Before version 2.16, torch.load hands it to the JIT compiler.
            raise InputError(f"{path} is a TorchScript program, not a file of tensors.")
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _verify_checksums(archive)
        return torch.load(path, map_location="cpu", pickle_module=_PICKLE, weights_only=False)


@contextmanager
def explaining_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError, PermissionError:
        raise
    except Exception:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} is damaged, or is no file of tensors. Copy or download it again."
        ) from None


def _verify_checksums(archive: zipfile.ZipFile) -> None:
    """Torch's own reader skips the checksums, and would load damaged values."""
    try:
        summed = any(entry.CRC for entry in archive.infolist())  # torch.save can leave them out
        damaged = summed and archive.testzip() is not None
    except zlib.error:
        damaged = True
    if damaged:
        raise InputError(
            f"{archive.filename} is damaged: its checksums do not match. Copy or download it again."
        )


def is_torchscript(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "constants.pkl" in {Path(name).name for name in archive.namelist()}
