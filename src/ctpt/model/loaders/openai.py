"""OpenAI's architecture and tokenizer, taken from the installed `openai-clip` distribution.

`import clip` is avoided on purpose: inside a fork it finds the fork's own, edited, copy.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib import metadata, util
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ctpt.errors import InputError
from ctpt.model.fingerprint import weights_digest
from ctpt.model.kernels.resnet import ResNet
from ctpt.model.kernels.text import TextEncoder
from ctpt.model.kernels.vit import VisionTransformer
from ctpt.model.kernels.vit_int8 import Int8VisionTransformer, suits_int8
from ctpt.model.pretrained import Preprocessing, Pretrained
from ctpt.model.tokenizer import Tokenizer
from ctpt.model.weights import find_state, listed, misfit, read_tensors
from ctpt.notes import note

_NOT_WEIGHTS = {"input_resolution", "context_length", "vocab_size"}

# The signs of 256 token embedding values in RN50, ViT-B/16, ViT-B/32 and ViT-L/14. Fine-tuning
# keeps nearly all of them, and a model that was trained afresh shares half.
_SIGNS = (
    "bc7110dbe8600092139e82cbd5ec7eefd38060e10bcecbe5f68b64f84c972558",
    "d74e6403a1cee09cb0d19871b2892807ccdb183fae7cb19f5b5b6a718c6f0923",
    "8e9ff77347a97b5ac5de193c4b745e2180b263fd3b01c5b7d7ba9c8d9f34866b",
    "ffa6d8ed77c97e3fd01bac8e43d6dfca27a5fafca33ce44ad184e84866ade2e5",
)


class _NoInitialValues(TorchFunctionMode):
    """On the meta device, torch computes these in Python, after slow imports of dynamo or sympy."""

    _SKIPPED = frozenset(
        [
            *("normal_", "uniform_", "kaiming_uniform_", "triu_", "fill_"),
            *("mul", "div", "__rmul__", "__truediv__"),
        ]
    )

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.randn:
            return torch.empty(*args, **kwargs)
        if getattr(func, "__name__", "") in self._SKIPPED:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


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
def tokenizer(length: int = 77) -> Tokenizer:
    bpe = module("simple_tokenizer").SimpleTokenizer()
    start, end = (bpe.encoder[f"<|{which}oftext|>"] for which in ("start", "end"))
    return Tokenizer(bpe.encode, (start,), end, 0, length)


def read_state(path: Path) -> dict[str, Tensor]:
    """The tensors of the CLIP model in a file."""
    state, others = find_state(read_tensors(path), "logit_scale", path)
    if not state:
        raise InputError(f"{path} does not hold a CLIP model: it has no tensor named logit_scale.")
    if others:
        raise InputError(f"{path} holds {listed(others)} beside CLIP, which ctpt would not apply.")
    return {name: tensor for name, tensor in state.items() if name not in _NOT_WEIGHTS}


def from_file(path: Path, name: str, is_openais: bool) -> Pretrained:
    """Unless `is_openais` settles it, the weights must show that the architecture is OpenAI's."""
    state = read_state(path)
    model = stock_model(state, path)
    if not is_openais:
        _check_descent(state, path)
    return from_stock(model, name)


def from_stock(model: Any, name: str) -> Pretrained:
    with ThreadPoolExecutor(1) as pool:  # hashing leaves Python free to read the vocabulary
        digest = pool.submit(weights_digest, model.state_dict())
        sizes = (
            model.visual.output_dim,
            tokenizer(model.context_length),
            stock_preprocessing(model),
        )
    resnet = hasattr(model.visual, "attnpool")
    kind = ResNet if resnet else VisionTransformer
    int8 = Int8VisionTransformer if not resnet and suits_int8(model.visual) else None
    towers = (partial(TextEncoder, model), partial(kind, model.visual), int8)
    return Pretrained(name, digest.result(), model, *sizes, *towers)


def stock_preprocessing(model: Any) -> Preprocessing:
    return Preprocessing(model.visual.input_resolution)


def stock_model(state: dict[str, Tensor], source: object) -> Any:
    """OpenAI's `CLIP` module around the tensors of `state`, neither copied nor rounded."""
    weights = {key: value for key, value in state.items() if key not in _NOT_WEIGHTS}
    refusal = f"{source} does not hold a CLIP model in OpenAI's format"
    advice = "For one of open_clip's, name its architecture, as in ViT-B-16-SigLIP:FILE."
    try:
        with torch.device("meta"), _NoInitialValues():
            model = module("model").build_model({k: v.to("meta") for k, v in weights.items()})
    except AssertionError, IndexError, KeyError:
        raise InputError(f"{refusal}. {advice}") from None
    except RuntimeError as error:
        raise InputError(f"{refusal}: {misfit(error)}.") from None
    model.requires_grad_(False).load_state_dict(weights, assign=True)
    for block in model.transformer.resblocks:  # the one tensor that the weights do not supply
        block.attn_mask = model.build_attention_mask()
    return model


def _check_descent(state: dict[str, Tensor], path: Path) -> None:
    """Others have published full-size models with OpenAI's keys, but other activations."""
    vocabulary = state["token_embedding.weight"]
    if vocabulary.shape[1] < 256:  # nobody publishes one so small
        return
    signs = (vocabulary[1000:1016, :16] > 0).flatten().numpy()
    known = (np.unpackbits(np.frombuffer(bytes.fromhex(text), np.uint8)) for text in _SIGNS)
    if any((signs == openais).mean() > 0.7 for openais in known):
        return
    advice = f"Name its architecture: open_clip's as in ViT-B-16:{path}, or else openai:{path}"
    if "visual.layer3.6.conv1.weight" in state:  # a ResNet past RN50, whose signs are not listed
        return note(f"{path} is taken for OpenAI's architecture. {advice}")
    raise InputError(
        f"{path} is not a fine-tuned OpenAI model, and may compute otherwise. {advice}"
    )
