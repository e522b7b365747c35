"""Writing checkpoints. They hold only tensors and plain values, so a plain `torch.load` works."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from ctpt.files import write_bytes
from ctpt.model.checkpoint import FORMAT, POINTER, epoch_name, latest_in
from ctpt.model.prompted import PromptedClip
from ctpt.model.weights import save_tensors


def model_entries(model: PromptedClip) -> dict[str, Any]:
    """The part of a checkpoint that a test needs."""
    tensors = model.learner.state_dict()
    return {
        "format": FORMAT,
        "state_dict": {model.key_prefix + name: value for name, value in tensors.items()},
        "layout": asdict(model.layout),
        "classes": model.classes,
    }


def save_epoch(folder: Path, content: dict[str, Any], keep_every: int) -> None:
    """Write the epoch, point to it, then drop the one before, unless it is one to keep."""
    epoch, previous = content["epoch"], latest_in(folder)
    save_tensors(folder / epoch_name(epoch), content)
    write_bytes(folder / POINTER, f"{epoch_name(epoch)}\n".encode())
    kept = keep_every > 0 and (epoch - 1) % keep_every == 0
    if previous == folder / epoch_name(epoch - 1) and not kept:
        previous.unlink(missing_ok=True)
