"""What a backbone's name points to. Nothing is downloaded or loaded here."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

lazy import open_clip  # takes seconds

from ctpt.checks import choose, spelling
from ctpt.errors import InputError, MissingError
from ctpt.model.loaders.catalogue import BACKBONES
from ctpt.paths import is_dir, is_file

OPEN_CLIP_CONFIG = "open_clip_config.json"
WEIGHTS_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".tar")


class Source(NamedTuple):
    kind: Literal["catalogue", "file", "openai", "open_clip", "transformers"]
    name: str  # for logs and tables
    location: str = ""  # a path, or the library's own name
    weights: str = ""  # open_clip's tag, or a file that takes the place of the location's weights

    def portable(self) -> str:
        """A name that finds this backbone from any working folder."""
        if self.kind == "catalogue":
            return self.name
        location = self.location.removeprefix("local-dir:")
        if os.path.isfile(self.weights):
            weights = os.path.abspath(self.weights)
            return f"{location}:{weights}" if location == self.location else weights
        if self.weights or not os.path.exists(location):
            return self.name
        return ("openai:" if self.kind == "openai" else "") + os.path.abspath(location)


def find_backbone(name: str | os.PathLike[str]) -> Source:
    text, path = os.fspath(name), Path(name).expanduser()
    if is_file(path):
        return _in_file(path)
    openais = f"{text}px" if spelling(text).endswith("336") else text
    is_model = any(is_file(path / name) for name in (OPEN_CLIP_CONFIG, "config.json"))
    if not is_model and spelling(openais) in map(spelling, BACKBONES):
        return Source("catalogue", choose("backbone", openais, BACKBONES))
    if is_dir(path):
        return _in_folder(path)
    if (match := re.fullmatch(r"([\w.-]{2,}):(.+)", text)) is not None:
        return _with_prefix(*match.groups())
    if path.suffix.lower() in WEIGHTS_SUFFIXES or path.is_absolute() or text.startswith("."):
        raise MissingError(f"No weights file at {path}")
    if re.fullmatch(r"(?!ViT-)[\w.-]+/[\w.-]+", text, re.IGNORECASE):
        return Source("transformers", text, text)
    return _architecture(text, "")


def backbone_label(name: str | os.PathLike[str]) -> str:
    """The backbone in a folder's name, and in that of its YAML file: `vit_b16`."""
    source = find_backbone(name)
    text = source.name.removeprefix("hf-hub:").lower()
    if source.kind == "catalogue":
        text = text.replace("/", "").removesuffix("px")
    return re.sub("[-@/:]", "_", text)


def _in_file(path: Path) -> Source:
    if is_file(path.parent / OPEN_CLIP_CONFIG):
        return Source("open_clip", path.name, f"local-dir:{path.parent}", str(path))
    if path.name in ("model.safetensors", "pytorch_model.bin"):
        with suppress(InputError):
            return _in_folder(path.parent)
    return Source("file", path.name, str(path))


def _in_folder(path: Path) -> Source:
    if is_file(path / OPEN_CLIP_CONFIG):
        return Source("open_clip", path.resolve().name, f"local-dir:{path}")
    if is_file(path / "config.json"):
        return Source("transformers", path.resolve().name, str(path))
    raise InputError(f"{path} is no model's folder: it has no {OPEN_CLIP_CONFIG} or config.json.")


def _with_prefix(prefix: str, rest: str) -> Source:
    path = Path(rest).expanduser()
    if prefix == "hf-hub":
        return Source("open_clip", f"hf-hub:{rest}", f"hf-hub:{rest}")
    if prefix == "local-dir":
        return _in_folder(path)
    if not is_file(path) and (prefix == "openai" or path.suffix or path.name != rest):
        raise MissingError(f"No weights file at {path}")
    if prefix == "openai":
        return Source("openai", path.name, str(path))
    return _architecture(prefix, str(path))


def _architecture(name: str, weights: str) -> Source:
    """One of open_clip's, with a file or a tag. A tag may be left out if there is only one."""
    known = open_clip.list_models()
    if not weights and spelling(name) not in map(spelling, known):
        choose("backbone", name, BACKBONES)
    name = choose("open_clip architecture", name, known)
    if not is_file(Path(weights)):
        tags = open_clip.list_pretrained_tags_by_model(name)
        if not weights and len(tags) != 1:
            options = ", ".join(f"{name}:{tag}" for tag in [*tags, "FILE"])
            raise InputError(f"Say which weights of {name} to load: {options}.")
        weights = choose(f"tag of {name}", weights or tags[0], tags)
    return Source("open_clip", f"{name}:{Path(weights).name}", name, weights)
