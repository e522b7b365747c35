"""CLIP and SigLIP from transformers, which is an extra."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
lazy import transformers

from ctpt.errors import InputError
from ctpt.model.own_forward import OwnForward
from ctpt.model.pretrained import Preprocessing, Pretrained
from ctpt.model.tokenizer import Tokenizer
from ctpt.model.weights import listed
from ctpt.paths import is_dir

_IMAGE_PROCESSORS = {"clip": "CLIPImageProcessor", "siglip": "SiglipImageProcessor"}


def from_name(location: str, name: str) -> Pretrained:
    try:
        _check_kind(
            transformers.AutoConfig.from_pretrained(location, trust_remote_code=False), name
        )
    except OSError as error:
        if is_dir(Path(location)):
            raise
        raise InputError(
            f"{location} is no folder, and no transformers model that can be downloaded. "
            f"If it is one of open_clip's, name it hf-hub:{location}"
        ) from error
    module, report = transformers.AutoModel.from_pretrained(location, output_loading_info=True)
    if report["missing_keys"]:  # which transformers fills with noise
        raise InputError(f"{name} lacks {listed(report['missing_keys'])}.")
    if extra := [key for key in report["unexpected_keys"] if "position_ids" not in key]:
        raise InputError(f"{name} has {listed(extra)}, which ctpt would not apply.")
    # Copied, because mapped tensors would change if the file were written again.
    module = copy.deepcopy(module).float().eval().requires_grad_(False)
    return from_module(module, name, transformers.AutoProcessor.from_pretrained(location))


def from_module(module: Any, name: str, processor: Any) -> Pretrained:
    """`processor` may be a tokenizer alone, or `None` for that of the model's own source."""
    config = module.config
    _check_kind(config, type(module).__name__)
    if processor is None and not config.name_or_path:
        raise InputError(
            "This model does not say which tokenizer it reads. Give "
            "backbone=ctpt.load_backbone(model, tokenizer=processor)."
        )
    if processor is None:
        processor = transformers.AutoProcessor.from_pretrained(config.name_or_path)
    words = partial(_pad_to, getattr(processor, "tokenizer", processor))
    own = OwnForward(
        module,
        lambda pixels: module.get_image_features(pixel_values=pixels).pooler_output,
        lambda tokens: module.get_text_features(input_ids=tokens).pooler_output,
        module.text_model.embeddings.token_embedding,
        Tokenizer.from_padded(words, config.text_config.max_position_embeddings),
    )
    images = getattr(processor, "image_processor", None) or _usual_image_processor(config)
    return own.pretrained(name, _preprocessing(images, config.vision_config.image_size))


def _check_kind(config: Any, name: str) -> None:
    if config.model_type not in _IMAGE_PROCESSORS:
        raise InputError(f"{name} is a {config.model_type} model. ctpt runs CLIP and SigLIP.")


def _pad_to(tokenizer: Any, text: str, length: int) -> list[int]:
    return tokenizer(text, padding="max_length", max_length=length, truncation=True)["input_ids"]


def _usual_image_processor(config: Any) -> Any:
    size = config.vision_config.image_size
    kind, square = _IMAGE_PROCESSORS[config.model_type], {"height": size, "width": size}
    sizes = {"size": {"shortest_edge": size}, "crop_size": square}
    return getattr(transformers, kind)(**sizes if config.model_type == "clip" else {"size": square})


def _preprocessing(processor: Any, size: int) -> Preprocessing:
    def centre(image: Image.Image) -> Tensor:
        pixels = processor(image, do_rescale=False, do_normalize=False, return_tensors="pt")
        return pixels["pixel_values"][0].to(torch.uint8)

    unit = 255 * processor.rescale_factor if processor.do_rescale else 255
    statistics = (processor.image_mean, processor.image_std)
    mean, std = (
        tuple(value / unit for value in values)
        for values in (statistics if processor.do_normalize else ([0] * 3, [1] * 3))
    )
    sides = sorted((key, value) for key, value in dict(processor.size).items() if value)
    crop = f"{sides} {int(processor.resample)} {bool(getattr(processor, 'do_center_crop', False))}"
    return Preprocessing(size, mean, std, crop, centre)
