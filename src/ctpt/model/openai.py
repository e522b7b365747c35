"""OpenAI's architecture and tokenizer, taken from the installed `openai-clip` distribution.

`import clip` is avoided on purpose: inside a fork it finds the fork's own, edited, copy.
"""

from functools import cache
from importlib import metadata, util
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from ctpt.errors import InputError

_NOT_WEIGHTS = {"input_resolution", "context_length", "vocab_size"}


@cache
def module(name: str) -> ModuleType:
    """`clip/<name>.py`, loaded under a private name."""
    path = metadata.distribution("openai-clip").locate_file(f"clip/{name}.py")
    spec = util.spec_from_file_location(f"ctpt_openai_{name}", str(path))
    assert spec is not None
    assert spec.loader is not None
    loaded = util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


@cache
def _tokenizer() -> Any:
    return module("simple_tokenizer").SimpleTokenizer()


def tokenize(text: str) -> list[int]:
    """The tokens of `text`, without the start and end tokens."""
    return _tokenizer().encode(text)


def start_and_end() -> list[int]:
    return [_tokenizer().encoder[f"<|{which}oftext|>"] for which in ("start", "end")]


def stock_model(state: dict[str, Tensor], source: object) -> Any:
    """OpenAI's `CLIP` module around the tensors of `state`, neither copied nor rounded."""
    try:
        weights = {key: value for key, value in state.items() if key not in _NOT_WEIGHTS}
        with torch.device("meta"):
            model = module("model").build_model({k: v.to("meta") for k, v in weights.items()})
        model.requires_grad_(False).load_state_dict(weights, assign=True)
    except (AssertionError, AttributeError, KeyError, RuntimeError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(
            f"{source} does not hold a CLIP model in OpenAI's format: {cause[:300]}"
        ) from None
    for block in model.transformer.resblocks:  # the one tensor that the weights do not supply
        block.attn_mask = model.build_attention_mask()
    return model
