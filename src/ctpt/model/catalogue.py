"""OpenAI's nine backbones, and where each is published."""

import os
from dataclasses import dataclass
from pathlib import Path

from ctpt.checks import choose, spelling
from ctpt.errors import MissingError

OPENAI = "https://openaipublic.azureedge.net/clip/models"


@dataclass(frozen=True)
class Backbone:
    name: str
    hub_model: str
    sha256: str  # of OpenAI's file

    @property
    def repository(self) -> str:
        return f"timm/{self.hub_model}.openai"

    @property
    def file_name(self) -> str:
        return self.name.replace("/", "-").replace("@", "-") + ".pt"

    @property
    def url(self) -> str:
        return f"{OPENAI}/{self.sha256}/{self.file_name}"


_TABLE = [
    Backbone(
        "RN50",
        "resnet50_clip",
        "afeb0e10f9e5a86da6080e35cf09123aca3b358a0c3e3b6c78a7b63bc04b6762",
    ),
    Backbone(
        "RN101",
        "resnet101_clip",
        "8fa8567bab74a42d41c5915025a8e4538c3bdbe8804a470a72f30b0d94fab599",
    ),
    Backbone(
        "RN50x4",
        "resnet50x4_clip",
        "7e526bd135e493cef0776de27d5f42653e6b4c8bf9e0f653bb11773263205fdd",
    ),
    Backbone(
        "RN50x16",
        "resnet50x16_clip",
        "52378b407f34354e150460fe41077663dd5b39c54cd0bfd2b27167a4a06ec9aa",
    ),
    Backbone(
        "RN50x64",
        "resnet50x64_clip",
        "be1cfb55d75a9666199fb2206c106743da0f6468c9d327f3e0d0a543a9919d9c",
    ),
    Backbone(
        "ViT-B/32",
        "vit_base_patch32_clip_224",
        "40d365715913c9da98579312b702a82c18be219cc2a73407c4526f58eba950af",
    ),
    Backbone(
        "ViT-B/16",
        "vit_base_patch16_clip_224",
        "5806e77cd80f8b59890b7e101eabd078d9fb84e6937f9e85e4ecb61988df416f",
    ),
    Backbone(
        "ViT-L/14",
        "vit_large_patch14_clip_224",
        "b8cca3fd41ae0c99ba7e8951adf17d267cdb84cd88be6f7c2e0eca1737a03836",
    ),
    Backbone(
        "ViT-L/14@336px",
        "vit_large_patch14_clip_336",
        "3035c92b350959924f9f00213499208652fc7ea050643e8b385c2dac08641f02",
    ),
]
BACKBONES = {backbone.name: backbone for backbone in _TABLE}


def find_backbone(name: str | os.PathLike[str]) -> Backbone | Path:
    """The file that `name` points to, or the backbone that it spells (`vit_b16`, `ViT-B/16`)."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix or path.is_absolute():
        raise MissingError(f"No weights file at {path}")
    if spelling(name).endswith("336"):
        name = f"{name}px"
    return BACKBONES[choose("backbone", name, BACKBONES)]
