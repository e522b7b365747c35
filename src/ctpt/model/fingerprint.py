"""Telling models apart: by their weights, and by what else decides their features."""

import hashlib
import re
from collections.abc import Iterator, Mapping

from torch import Tensor, nn

from ctpt.files import json_digest
from ctpt.model.pretrained import Preprocessing
from ctpt.model.tokenizer import PROBE, Tokenizer

# Named one by one, so that a library's new attribute does not orphan caches and checkpoints.
_SETTINGS = (
    *("num_heads", "num_attention_heads", "eps", "approximate", "is_causal", "final_ln_after_pool"),
    *("pool_type", "text_pool_type", "global_pool"),
)
_ACTIVATION_OR_POOLER = re.compile("gelu|relu|silu|pooler", re.IGNORECASE)
_SAMPLES = 64


def weights_digest(state: Mapping[str, Tensor]) -> str:
    """A hash of the values, whatever file or type they came in."""
    digest = hashlib.sha256()
    for _, tensor in sorted(state.items()):
        if tensor.is_floating_point():
            digest.update(tensor.detach().float().cpu().contiguous().numpy().data)
    return digest.hexdigest()[:16]


def fingerprint(module: nn.Module, tokenizer: Tokenizer, preprocessing: Preprocessing) -> str:
    """For a model whose weights do not say what it is, as OpenAI's do."""
    facts = [weights_digest(module.state_dict()), sorted(set(_architecture(module)))]
    tokens = tokenizer.padded(tokenizer.sentence(tokenizer.encode(PROBE)))
    pixels = [preprocessing.size, preprocessing.mean, preprocessing.std, preprocessing.crop]
    return json_digest([facts, tokens, pixels])[:16]


def samples(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A few values of each tensor: enough to tell whether a copy has been trained further."""
    flat = {name: x.detach().flatten() for name, x in state.items() if x.is_floating_point()}
    return {
        name: x[:: len(x) // _SAMPLES + 1].float().to("cpu", copy=True) for name, x in flat.items()
    }


def _architecture(module: nn.Module) -> Iterator[str]:
    for path, part in module.named_modules():
        tower = "image" if path.startswith("vis") else "text"
        if _ACTIVATION_OR_POOLER.search(kind := type(part).__name__):
            yield f"{tower} {kind}"
        if isinstance(getattr(part, "attn_mask", None), Tensor):
            yield f"{tower} causal"
        for name in _SETTINGS:
            if isinstance(value := vars(part).get(name), str | int | float):
                yield f"{tower} {name} {value}"
