"""The state dict in a TorchScript archive, which is how OpenAI published its models.

Torch no longer loads these. The archive pickles a tree of modules, and each module's class lists
its parameters and buffers in the source beside it. That source is read, and never run.
"""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

from ctpt.errors import InputError
from ctpt.model.unpickle import InertUnpickler, Placeholder, explaining_damage

_CLASS = re.compile(r"class (\w+)\(Module\):\n((?:  __(?:parameters|buffers)__ = .*\n)*)")


def read_torchscript(path: Path) -> dict[str, Tensor]:
    with explaining_damage(path), zipfile.ZipFile(path) as archive:
        (top,) = zipfile.Path(archive).iterdir()
        with (top / "data.pkl").open("rb") as file:
            return dict(_Unpickler(file, top).load().tensors(path))


class _Module(Placeholder):
    declared: list[str]  # the names of its parameters and buffers

    def __setstate__(self, attributes: Any) -> None:
        self.attributes = attributes

    def tensors(self, path: Path, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
        if not isinstance(self.attributes, dict):  # Its class has a `__setstate__` of its own.
            raise InputError(f"{path} would run code as it loads. Save its state_dict() instead.")
        for name, value in self.attributes.items():
            if isinstance(value, _Module):
                yield from value.tensors(path, f"{prefix}{name}.")
            elif isinstance(value, Tensor) and name in self.declared:
                yield prefix + name, value


class _Unpickler(InertUnpickler):
    def __init__(self, file: IO[bytes], top: zipfile.Path) -> None:
        super().__init__(file)
        self._top = top

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name.endswith("Storage"):
            return torch.serialization.StorageType(name).dtype
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda values, offset, size, stride, *_: values.as_strided(size, stride, offset)
        if module.partition(".")[0] == "__torch__":
            source = (self._top / "code" / f"{module.replace('.', '/')}.py").read_text()
            if (lists := dict(_CLASS.findall(source)).get(name)) is not None:
                return type(name, (_Module,), {"declared": re.findall('"(.*?)"', lists)})
        return super().find_class(module, name)

    def persistent_load(self, storage: tuple[str, torch.dtype, str, str, int]) -> Tensor:
        _, dtype, key, _device, _length = storage
        content = (self._top / "data" / key).read_bytes()
        values = torch.UntypedStorage.from_buffer(content, dtype=dtype, byte_order="little")
        return torch.empty(0, dtype=dtype, device="cpu").set_(values)
