"""Files of tensors, as people save them."""

import io
import re
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from ctpt.errors import InputError
from ctpt.files import write_bytes
from ctpt.model.torchscript import read_torchscript
from ctpt.model.unpickle import is_torchscript, load_inert

_WRAPPER = re.compile(r"\b(module|_orig_mod)\.")  # of DataParallel and of torch.compile
_USUAL_ENTRIES = ("state_dict", "model_state_dict", "model", "net")
_RECORDS = re.compile(
    r"optim|^opt(_|$)|sched|scaler|rng|random|(^|_)(ema|swa|amp|acc)(_|$)|loss|accura|metric|histor"
    r"|score|result|objective|callback|loop",
    re.IGNORECASE,
)
_COMPLAINTS = {
    "Unexpected key": "it has {}, which ctpt would not apply",
    "Missing key": "it lacks {}",
    "size mismatch": "the shape of {} does not fit",
}


def read_tensors(path: Path) -> Any:
    """The content of a safetensors file, a file from `torch.save` or a TorchScript archive."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path, backend="pread")  # a mapping changes when its file does
        return read_torchscript(path) if is_torchscript(path) else load_inert(path)
    except RuntimeError, SafetensorError, zipfile.BadZipFile:
        raise InputError(f"{path} is damaged. Copy or download it again.") from None


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    """With every tensor on the CPU, so that a plain `torch.load` works on any machine."""
    # Through memory, because torch reports a full disk as an internal error of its own.
    torch.save(_on_cpu(content), buffer := io.BytesIO())
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, buffer.getvalue())


def _on_cpu(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _on_cpu(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return type(content)(map(_on_cpu, content))
    return content.cpu() if isinstance(content, Tensor) else content


def find_state(
    content: object, anchor: str, source: object
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The tensors of the module that owns `anchor`, by their names in it, and those beside it.

    The module may lie beside an epoch and an optimiser, or inside another module.
    """
    found = dict(_states(content, anchor))
    usual = next((name for name in ("", *_USUAL_ENTRIES) if name in found), None)
    if usual is None and len(found) > 1:
        raise InputError(f"{source} holds several models: {', '.join(found)}. Save one of them.")
    if not found:
        return {}, {}
    chosen = next(iter(found)) if usual is None else usual
    state = found[chosen]
    prefix = min((name for name in state if _is_anchor(name, anchor)), key=len)[: -len(anchor)]
    own = {name.removeprefix(prefix): x for name, x in state.items() if name.startswith(prefix)}
    others = {name: x for name, x in state.items() if not name.startswith(prefix)}
    return own, others | _tuned_beside(content, found.keys())


def _tuned_beside(content: object, models: Collection[str], path: str = "") -> dict[str, Tensor]:
    """The weights in entries that are neither one of `models` nor the records of their training."""
    if isinstance(content, Tensor):
        is_weight = content.is_floating_point() and content.numel() > 1
        return {_WRAPPER.sub("", path.replace("/", ".")): content} if is_weight else {}
    if not isinstance(content, dict) or path in models or path.count("/") > 3:
        return {}
    entries = {key: x for key, x in content.items() if path or not _RECORDS.search(str(key))}
    inner = (_tuned_beside(x, models, f"{path}/{key}".lstrip("/")) for key, x in entries.items())
    return {name: tensor for tensors in inner for name, tensor in tensors.items()}


def _states(content: object, anchor: str, path: str = "") -> list[tuple[str, dict[str, Tensor]]]:
    if not isinstance(content, dict) or path.count("/") > 2:
        return []
    tensors = {_WRAPPER.sub("", str(k)): v for k, v in content.items() if isinstance(v, Tensor)}
    here = [(path.strip("/"), tensors)] if any(_is_anchor(k, anchor) for k in tensors) else []
    return here + [x for k, v in content.items() for x in _states(v, anchor, f"{path}/{k}")]


def _is_anchor(name: str, anchor: str) -> bool:
    return name == anchor or name.endswith(f".{anchor}")


def misfit(error: Exception) -> str:
    """What `load_state_dict` complained of, in plain words."""
    for complaint, words in _COMPLAINTS.items():
        lines = [line for line in str(error).splitlines() if complaint in line]
        if names := re.findall(r'(?:"|mismatch for )([\w.]+)[":]', " ".join(lines)):
            return words.format(listed(names))
    return "its tensors do not fit"


def listed(names: Collection[str]) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(sorted(names)[:3]) + more
