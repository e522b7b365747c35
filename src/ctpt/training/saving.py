"""Writing checkpoints. They hold only tensors and plain values, so a plain `torch.load` works."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ctpt.files import atomic
from ctpt.model.checkpoint import FORMAT, POINTER, epoch_name, latest_in
from ctpt.model.prompted import PromptedClip


def model_entries(model: PromptedClip) -> dict[str, Any]:
    """The part of a checkpoint that a test needs."""
    tensors = model.learner.state_dict()
    return {
        "format": FORMAT,
        "state_dict": {model.key_prefix + name: value.cpu() for name, value in tensors.items()},
        "layout": asdict(model.layout),
        "classes": model.classes,
    }


def save(path: Path, content: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as scratch, scratch.open("wb") as file:
        torch.save(content, file)


def save_epoch(folder: Path, content: dict[str, Any], keep_every: int) -> None:
    """Write the epoch, point to it, then drop the one before, unless it is one to keep."""
    epoch, previous = content["epoch"], latest_in(folder)
    save(folder / epoch_name(epoch), content)
    with atomic(folder / POINTER) as scratch:
        scratch.write_text(f"{epoch_name(epoch)}\n")
    kept = keep_every > 0 and (epoch - 1) % keep_every == 0
    if previous == folder / epoch_name(epoch - 1) and not kept:
        previous.unlink(missing_ok=True)
