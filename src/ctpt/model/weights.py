"""Finding, downloading and reading CLIP's weights."""

import hashlib
import os
import sys
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from ctpt.errors import InputError, MissingError
from ctpt.files import file_digest
from ctpt.model.catalogue import BACKBONES, Backbone, find_backbone
from ctpt.model.openai import stock_model
from ctpt.model.unpickle import load_inert

HUB_FILE = "open_clip_model.safetensors"
_OPENAIS_FILES = {backbone.sha256 for backbone in BACKBONES.values()}

BackboneSource = str | os.PathLike[str] | nn.Module


def load_model(backbone: BackboneSource) -> Any:
    """OpenAI's module for a name, a file or a loaded model, whose tensors it may share."""
    if isinstance(backbone, nn.Module):
        return stock_model(backbone.state_dict(), type(backbone).__name__)
    if not isinstance(backbone, str | os.PathLike):
        raise InputError(
            "backbone must be a name, a path or a CLIP model (the first value that clip.load "
            f"returns), got {type(backbone).__name__}."
        )
    found = find_backbone(backbone)
    path = found if isinstance(found, Path) else fetch(found)
    return stock_model(read_weights(path), path)


def weights_digest(model: Any) -> str:
    """A hash of the model's values, whatever file or type they came in."""
    digest = hashlib.sha256()
    for _, tensor in sorted(model.state_dict().items()):
        if tensor.is_floating_point():
            digest.update(tensor.float().cpu().contiguous().numpy().data)
    return digest.hexdigest()[:16]


def backbone_name(backbone: BackboneSource) -> str:
    """What to call a backbone in logs and tables."""
    return "loaded model" if isinstance(backbone, nn.Module) else find_backbone(backbone).name


def fetch(backbone: Backbone) -> Path:
    """The backbone's file: from `~/.cache/clip`, else Hugging Face, else OpenAI."""
    local = Path.home() / ".cache" / "clip" / backbone.file_name
    if local.is_file() and file_digest(local) == backbone.sha256:
        return local
    if isinstance(cached := try_to_load_from_cache(backbone.repository, HUB_FILE), str):
        return Path(cached)

    print(f"Downloading {backbone.name}", file=sys.stderr)
    try:
        return Path(hf_hub_download(backbone.repository, HUB_FILE))
    except Exception as error:  # the types depend on which HTTP library the client uses
        hub_error = type(error).__name__
    try:
        local.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(backbone.url, str(local), hash_prefix=backbone.sha256)
    except (OSError, RuntimeError) as error:
        raise MissingError(
            f"Cannot download {backbone.name} from Hugging Face ({hub_error}) or OpenAI ({error}). "
            f"Save {backbone.url} as {local}, or give the path of a weights file."
        ) from None
    return local


def read_weights(path: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors file, a saved state dict or a TorchScript archive."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        if not (code := _torchscript_code(path)):
            return load_inert(path)
        # Loading a TorchScript module runs one method of it, if it has that method.
        if b"__setstate__" in code and file_digest(path) not in _OPENAIS_FILES:
            raise InputError(f"{path} would run code as it loads. Save its state_dict() instead.")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*deprecated")  # OpenAI's files need it
            return torch.jit.load(path, map_location="cpu").state_dict()
    except (RuntimeError, SafetensorError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}).") from None


def _torchscript_code(path: Path) -> bytes:
    """The source in a TorchScript archive. Any other file has none."""
    if not zipfile.is_zipfile(path):
        return b""
    with zipfile.ZipFile(path) as archive:
        entries = (entry for entry in archive.infolist() if "/code/" in entry.filename.lower())
        return b"".join(map(archive.read, entries))
