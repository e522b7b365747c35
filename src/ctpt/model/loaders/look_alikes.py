"""Modules with `encode_image` and `encode_text`. They get the tuned encoders if those are exact."""

from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from ctpt.errors import InputError
from ctpt.model.fingerprint import fingerprint
from ctpt.model.loaders import openai
from ctpt.model.own_forward import OwnForward
from ctpt.model.pretrained import Preprocessing, Pretrained
from ctpt.model.tokenizer import PROBE, Tokenizer


def from_clip_module(module: Any, name: str) -> Pretrained:
    """A model from `clip.load`, or from a fork's edited copy of that package."""
    stock = openai.stock_model(module.state_dict(), type(module).__name__)
    tokenizer = openai.tokenizer(stock.context_length)
    preprocessing = openai.stock_preprocessing(stock)
    # The copies of CLIP in MaPLe's forks cannot run without their prompts, and are OpenAI's model.
    if any(type(part).__name__.endswith(("_MaPLe", "_IVLP")) for part in module.modules()):
        return openai.from_stock(stock, name)
    return from_module(module, name, tokenizer, preprocessing, module.token_embedding)


def from_module(
    module: Any, name: str, tokenizer: Tokenizer, preprocessing: Preprocessing, embedding: nn.Module
) -> Pretrained:
    own = OwnForward(module, module.encode_image, module.encode_text, embedding, tokenizer)
    stock = _as_stock(module)
    if stock is None or not _agree(stock, module, tokenizer, preprocessing.size):
        return own.pretrained(name, preprocessing)
    tuned = openai.from_stock(stock, name)
    same_words = tokenizer.encode(PROBE) == tuned.tokenizer.encode(PROBE)
    if same_words and preprocessing == tuned.preprocessing and not stock.edited:
        return tuned
    digest = fingerprint(module, tokenizer, preprocessing)
    return replace(tuned, fingerprint=digest, tokenizer=tokenizer, preprocessing=preprocessing)


def _as_stock(module: Any) -> Any:
    """OpenAI's module on the same tensors, with the activation and the heads of `module`."""
    try:
        stock = openai.stock_model(module.state_dict(), "")
    except InputError:
        return None
    stock.edited = False
    for path, part in list(stock.named_modules()):
        if path.endswith(".mlp") and isinstance(module.get_submodule(path)[1], nn.GELU):
            part.gelu, stock.edited = nn.GELU(), True
        if hasattr(part, "num_heads"):
            heads = module.get_submodule(path).num_heads
            stock.edited |= heads != part.num_heads
            part.num_heads, part.head_dim = heads, getattr(part, "embed_dim", 0) // heads
    return stock


def _agree(stock: Any, module: Any, tokenizer: Tokenizer, size: int) -> bool:
    """The weights do not show a mask, a way to pool or a norm's epsilon. The features do."""
    sentence = tokenizer.sentence(tokenizer.encode(PROBE))
    if size != stock.visual.input_resolution or tokenizer.end != stock.vocab_size - 1:
        return False
    inputs = {
        "encode_text": torch.tensor([tokenizer.padded(sentence)]),
        "encode_image": torch.arange(3 * size * size).sin().view(1, 3, size, size),
    }
    for call, x in inputs.items():
        ours, theirs = (F.normalize(getattr(model, call)(x), dim=-1) for model in (stock, module))
        if not ours.allclose(theirs, rtol=0, atol=5e-6, equal_nan=True):
            return False
    return True
