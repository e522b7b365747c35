"""Checkpoints in CoOp's layout: `<folder>/<learner>/model.pth.tar-<epoch>`."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from ctpt.checks import check_format
from ctpt.errors import InputError, MissingError
from ctpt.files import read_lines
from ctpt.model.backbone import Backbone
from ctpt.model.fingerprint import samples
from ctpt.model.loaders.catalogue import BACKBONES
from ctpt.model.weights import find_state, listed, read_tensors
from ctpt.paths import is_dir, is_file

FORMAT = 1
BEST = "model-best.pth.tar"
POINTER = "checkpoint"  # a text file that names the latest one
TEXT_LEARNER, MAPLE_LEARNER = "prompt_learner", "MultiModalPromptLearner"

_OF_THE_CLASSES = ("token_prefix", "token_suffix")  # embeddings of the training classes' names


def epoch_name(epoch: int) -> str:
    return f"model.pth.tar-{epoch}"


def find_checkpoint(source: str | os.PathLike[str], epoch: int | None = None) -> Path:
    """`source` if it is a file. In a folder: that epoch's, else the best, else the latest."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A checkpoint must be a file or a folder, got {source!r:.60}.")
    path = Path(source).expanduser()
    if is_file(path):
        return path
    if not is_dir(path):
        raise MissingError(f"No such checkpoint: {path}")
    inner = (path / name for name in (TEXT_LEARNER, MAPLE_LEARNER))
    folder = next((candidate for candidate in inner if is_dir(candidate)), path)
    if epoch is not None:
        found: Path | None = folder / epoch_name(epoch)
    else:
        found = folder / BEST if is_file(folder / BEST) else latest_in(folder)
    held = sorted(file.name for file in folder.glob("model*.pth.tar*"))
    if found is None and len(held) == 1:
        return folder / held[0]
    if found is None or not is_file(found):
        what = f"No such checkpoint: {found}" if found else f"No checkpoint to choose in {folder}"
        raise MissingError(f"{what}. The folder holds {', '.join(held) or 'none'}.")
    return found


def latest_in(folder: Path) -> Path | None:
    """The file that the folder's pointer names."""
    lines = read_lines(folder / POINTER) if is_file(folder / POINTER) else []
    return folder / Path(lines[0]).name if lines else None


@dataclass(frozen=True, eq=False)
class Checkpoint:
    path: Path | str  # for messages
    tensors: dict[str, Tensor]  # the prompt learner's, in fp32
    extras: dict[str, Any]  # the file's other entries, if ctpt wrote it
    frozen: dict[str, Tensor] = field(default_factory=dict)  # samples of the tensors beside those

    @classmethod
    def read(cls, source: str | os.PathLike[str], epoch: int | None = None) -> Checkpoint:
        path = find_checkpoint(source, epoch)
        content = read_tensors(path)
        content = content if isinstance(content, dict) else {}
        if ours := "format" in content and "state_dict" in content:
            check_format(path, content["format"], FORMAT)
        own, others = find_state(content, "ctx", path)
        tensors = {
            name: x.float().clone() for name, x in own.items() if name not in _OF_THE_CLASSES
        }
        if not tensors:
            raise InputError(f"{path} holds no learned prompt: it has no tensor named 'ctx'.")
        for name, tensor in tensors.items():
            if not tensor.isfinite().all():
                raise InputError(f"{path}: {name} holds NaN or infinity.")
        return cls(path, tensors, content if ours else {}, samples(others))

    @property
    def method(self) -> str:
        if "proj.weight" in self.tensors:
            return "MaPLe"
        return "CoCoOp" if any(name.startswith("meta_net.") for name in self.tensors) else "CoOp"

    @property
    def digest(self) -> str:
        return tensors_digest(self.tensors)

    def require(self, *methods: str) -> None:
        if self.method not in methods:
            wanted = " or ".join(methods)
            raise InputError(f"{self.path} is a {self.method} checkpoint; this needs {wanted}.")

    def check_shapes(self, expected: Mapping[str, Tensor]) -> None:
        for name in {**expected, **self.tensors}:
            found, wanted = (
                list(tensors[name].shape) if name in tensors else "absent"
                for tensors in (self.tensors, expected)
            )
            if found != wanted:
                raise InputError(
                    f"{self.path} does not fit this backbone and these classes: "
                    f"{name} is {found}, and should be {wanted}."
                )

    def check_backbone(self, backbone: Backbone) -> None:
        """RN50's and ViT-B/16's prompts have one shape, so shapes alone would not tell."""
        trained = self.extras.get("settings")
        if trained and trained["weights"] != backbone.fingerprint:
            name = trained["backbone"]
            # OpenAI and Hugging Face each publish a file for these names.
            if not (name == backbone.name and name in BACKBONES):
                raise InputError(
                    f"{self.path} was trained with {name} (weights {trained['weights']}), "
                    f"not with {backbone.name} (weights {backbone.fingerprint})."
                )
        if tuned := [k for k, v in self.frozen.items() if not _is_in(backbone, k, v)]:
            raise InputError(
                f"{self.path} holds {listed(tuned)}, which {backbone.name} lacks or has with other "
                "values. ctpt would apply only the prompt. Use the trainer that wrote this file."
            )


def tensors_digest(tensors: Mapping[str, Tensor]) -> str:
    """A hash of the values, whatever file they came in."""
    parts = (tensors[name].detach().float().cpu().numpy().tobytes() for name in sorted(tensors))
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def _is_in(backbone: Backbone, name: str, sample: Tensor) -> bool:
    """The authors' code may save the whole model, in fp16 and under its own names."""
    name = re.sub(r"^(model\.)?(text_encoder\.|clip_model\.)?", "", name)
    own = backbone.weight_samples.get(name.replace("image_encoder.", "visual."))
    return own is not None and own.shape == sample.shape and own.allclose(sample, 1e-3, 1e-7)
