"""open_clip's models. It and torchvision are imported on first use, as that takes seconds."""

import logging
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
lazy import open_clip
lazy from huggingface_hub import snapshot_download
lazy from open_clip.tokenizer import HFTokenizer
lazy from open_clip.transform import PreprocessCfg, image_transform_v2
lazy from torchvision.transforms import Compose, PILToTensor

from ctpt.errors import InputError
from ctpt.model.loaders import look_alikes
from ctpt.model.loaders.openai import read_state
from ctpt.model.pretrained import Preprocessing, Pretrained
from ctpt.model.tokenizer import Tokenizer
from ctpt.model.weights import misfit
from ctpt.paths import is_dir, is_file

_CLIP_VOCABULARY = 49408


def from_name(location: str, weights: str, name: str) -> Pretrained:
    """`location` is open_clip's name for the model, and `weights` a tag, a file or nothing."""
    if is_file(Path(weights)):
        module = _with_file(location, Path(weights))
    else:
        # open_clip only warns when a tag's activation is not its architecture's.
        quick = bool(weights and open_clip.get_pretrained_cfg(location, weights).get("quick_gelu"))
        module = open_clip.create_model(
            location, weights or None, force_quick_gelu=quick, require_pretrained=True
        )
    return from_module(module.eval().requires_grad_(False), name, _named_tokenizer(location))


def from_module(module: Any, name: str, tokenizer: Any) -> Pretrained:
    tokenizer = tokenizer or _inferred_tokenizer(module)
    words = Tokenizer.from_padded(partial(_pad_to, tokenizer), tokenizer.context_length)
    text = getattr(module, "text", module)
    embedding = getattr(text, "token_embedding", None) or text.transformer.get_input_embeddings()
    return look_alikes.from_module(module, name, words, _preprocessing(module), embedding)


def _pad_to(tokenizer: Any, text: str, length: int) -> list[int]:
    return tokenizer([text], context_length=length)[0].tolist()


def _with_file(location: str, path: Path) -> Any:
    """Our reader unwraps the file and runs no code from it. open_clip then adapts its keys."""
    state = {name: tensor.contiguous().clone() for name, tensor in read_state(path).items()}
    tags = [] if ":" in location else open_clip.list_pretrained_tags_by_model(location)
    published = [_pixel_settings(open_clip.get_pretrained_cfg(location, tag)) for tag in tags]
    agreed = published[0] if published and all(x == published[0] for x in published) else None
    logger = logging.getLogger("open_clip.factory")
    logger.addFilter(quiet := lambda record: "initialized randomly" not in record.getMessage())
    try:
        module = open_clip.create_model(
            location, load_weights=False, pretrained_text=False, force_preprocess_cfg=agreed
        )
    finally:
        logger.removeFilter(quiet)
    with tempfile.TemporaryDirectory() as folder:
        save_file(state, plain := Path(folder, "weights.safetensors"))
        try:
            open_clip.load_checkpoint(module, str(plain))
        except (AssertionError, RuntimeError) as error:
            raise InputError(f"{path} does not hold a {location}: {misfit(error)}.") from None
    return module


def _pixel_settings(config: dict[str, Any]) -> dict[str, Any]:
    return {key: config[key] for key in ("mean", "std", "interpolation", "resize_mode")}


def _preprocessing(module: Any) -> Preprocessing:
    config = PreprocessCfg(**open_clip.get_model_preprocess_cfg(module))
    _, size, width = config.input_size
    if size != width:
        raise InputError(f"This model reads {size} x {width} pixels. ctpt's views are square.")
    crop, pixels = f"{config.resize_mode} {config.interpolation}", (config.mean, config.std)
    if crop == "shortest bicubic":
        return Preprocessing(size, *map(tuple, pixels))  # type: ignore[arg-type]
    *resizing, _to_tensor, _normalise = image_transform_v2(config, is_train=False).transforms
    centre = Compose([*resizing, PILToTensor()])
    return Preprocessing(size, tuple(config.mean), tuple(config.std), crop, centre)


def _named_tokenizer(location: str) -> Any:
    text = open_clip.get_model_config(location).get("text_cfg", {})
    if not text.get("hf_tokenizer_name") or location.startswith("local-dir:"):
        return open_clip.get_tokenizer(location)
    return _hub_tokenizer(text)


def _hub_tokenizer(text: dict[str, Any]) -> Any:
    """Read from a local folder: by name, transformers wants a config.json that SigLIP lacks."""
    source = text["hf_tokenizer_name"]
    if not is_dir(Path(source)):
        source = snapshot_download(source, allow_patterns=["*.json", "*.txt", "*.model"])
    options = text.get("tokenizer_kwargs", {}) | {"trust_remote_code": False}
    options |= {"tokenizer_mode": text["tokenizer_mode"]} if "tokenizer_mode" in text else {}
    return HFTokenizer(source, text.get("context_length", 77), **options)


def _inferred_tokenizer(module: Any) -> Any:
    """A live model does not carry its tokenizer, but its text tower often allows only one."""
    text = getattr(module, "text", module)
    if name := getattr(getattr(text, "config", None), "name_or_path", ""):
        length = min(77, text.context_length or 77)
        return _hub_tokenizer({"hf_tokenizer_name": name, "context_length": length})
    if text.vocab_size == _CLIP_VOCABULARY:
        return open_clip.SimpleTokenizer(context_length=text.context_length)
    configs = (open_clip.get_model_config(m).get("text_cfg", {}) for m in open_clip.list_models())
    fitting = {
        str([config.get("hf_tokenizer_name"), config.get("tokenizer_kwargs")]): config
        for config in configs
        if (config.get("vocab_size"), config.get("context_length"))
        == (text.vocab_size, text.context_length)
    }
    if len(fitting) != 1:
        raise InputError(
            "This model does not say which tokenizer it reads. Give "
            "backbone=ctpt.load_backbone(model, tokenizer=open_clip.get_tokenizer(NAME))."
        )
    return _hub_tokenizer(*fitting.values())
