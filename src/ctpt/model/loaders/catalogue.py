"""OpenAI's nine backbones, and where each is published."""

import sys
from dataclasses import dataclass
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from ctpt.errors import MissingError
from ctpt.files import file_digest

HUB_FILE = "open_clip_model.safetensors"
OPENAI = "https://openaipublic.azureedge.net/clip/models"


@dataclass(frozen=True)
class Release:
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
    Release(
        "RN50",
        "resnet50_clip",
        "afeb0e10f9e5a86da6080e35cf09123aca3b358a0c3e3b6c78a7b63bc04b6762",
    ),
    Release(
        "RN101",
        "resnet101_clip",
        "8fa8567bab74a42d41c5915025a8e4538c3bdbe8804a470a72f30b0d94fab599",
    ),
    Release(
        "RN50x4",
        "resnet50x4_clip",
        "7e526bd135e493cef0776de27d5f42653e6b4c8bf9e0f653bb11773263205fdd",
    ),
    Release(
        "RN50x16",
        "resnet50x16_clip",
        "52378b407f34354e150460fe41077663dd5b39c54cd0bfd2b27167a4a06ec9aa",
    ),
    Release(
        "RN50x64",
        "resnet50x64_clip",
        "be1cfb55d75a9666199fb2206c106743da0f6468c9d327f3e0d0a543a9919d9c",
    ),
    Release(
        "ViT-B/32",
        "vit_base_patch32_clip_224",
        "40d365715913c9da98579312b702a82c18be219cc2a73407c4526f58eba950af",
    ),
    Release(
        "ViT-B/16",
        "vit_base_patch16_clip_224",
        "5806e77cd80f8b59890b7e101eabd078d9fb84e6937f9e85e4ecb61988df416f",
    ),
    Release(
        "ViT-L/14",
        "vit_large_patch14_clip_224",
        "b8cca3fd41ae0c99ba7e8951adf17d267cdb84cd88be6f7c2e0eca1737a03836",
    ),
    Release(
        "ViT-L/14@336px",
        "vit_large_patch14_clip_336",
        "3035c92b350959924f9f00213499208652fc7ea050643e8b385c2dac08641f02",
    ),
]
BACKBONES = {release.name: release for release in _TABLE}


def fetch(release: Release) -> Path:
    """The backbone's file: from `~/.cache/clip`, else Hugging Face, else OpenAI."""
    local = Path.home() / ".cache" / "clip" / release.file_name
    if local.is_file() and file_digest(local) == release.sha256:
        return local
    if isinstance(cached := try_to_load_from_cache(release.repository, HUB_FILE), str):
        return Path(cached)

    print(f"Downloading {release.name}", file=sys.stderr)
    try:
        return Path(hf_hub_download(release.repository, HUB_FILE))
    except Exception as error:  # the types depend on which HTTP library the client uses
        hub_error = type(error).__name__
    try:
        local.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(release.url, str(local), hash_prefix=release.sha256)
    except (OSError, RuntimeError) as error:
        raise MissingError(
            f"Cannot download {release.name} from Hugging Face ({hub_error}) or OpenAI ({error}). "
            f"Save {release.url} as {local}, or give the path of a weights file."
        ) from None
    return local
