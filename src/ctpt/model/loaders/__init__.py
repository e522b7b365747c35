"""From a name, a file, a folder or a live module to a `Backbone`."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ctpt.errors import CtptError, InputError, MissingError
from ctpt.hub import limit_timeout
from ctpt.model.backbone import Backbone, Origin
from ctpt.model.hardware import Hardware
from ctpt.model.loaders import catalogue, look_alikes, open_clip, openai, transformers
from ctpt.model.loaders.sources import find_backbone
from ctpt.model.pretrained import Pretrained

type BackboneSource = str | os.PathLike[str] | nn.Module | Backbone

DEFAULT_BACKBONE = "ViT-B/16"
LIVE_NAME = "loaded model"


def load_backbone(
    source: BackboneSource = DEFAULT_BACKBONE,
    device: str | torch.device = "auto",
    precision: str = "auto",
    tokenizer: Any = None,
) -> Backbone:
    """A backbone that any number of classifiers can share.

    Args:
        source: A name of OpenAI's, open_clip's or transformers', a file, a folder or a module.
        device: `"cpu"`, `"cuda"` or `"cuda:N"`. `"auto"` is CUDA where there is one.
        precision: `"fp32"`, `"mixed"`, `"fp16"` or `"bf16"`. `"auto"` is fp16 on CUDA, else fp32.
        tokenizer: For a live module that does not say which one it reads: open_clip's tokenizer,
            or transformers' tokenizer or processor.
    """
    if isinstance(source, Backbone):
        return _as_asked(source, device, precision)
    hardware = Hardware.select(device, precision)
    with hardware.isolated(), torch.random.fork_rng(devices=[]):
        model = load_pretrained(source, tokenizer)
    origin = source if isinstance(source, nn.Module) else find_backbone(source).portable()
    return Backbone(model, hardware, Origin(origin, tokenizer), consume=True)


def load_pretrained(source: object, tokenizer: Any = None) -> Pretrained:
    limit_timeout()
    if isinstance(source, nn.Module):
        with _explained(type(source).__name__):
            return _from_module(source, tokenizer)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            "backbone must be a name, a path or a CLIP model (the first value that clip.load "
            f"returns), got {type(source).__name__}."
        )
    kind, name, location, weights = find_backbone(source)
    if kind == "catalogue":
        return openai.from_file(catalogue.fetch(catalogue.BACKBONES[name]), name, True)
    if kind in ("file", "openai"):
        return openai.from_file(Path(location), name, kind == "openai")
    with _explained(name):
        if kind == "open_clip":
            return open_clip.from_name(location, weights, name)
        return transformers.from_name(location, name)


def _from_module(module: Any, tokenizer: Any) -> Pretrained:
    while inner := getattr(module, "_orig_mod", None) or getattr(module, "module", None):
        module = inner  # of torch.compile or of DataParallel
    if isinstance(module, torch.jit.ScriptModule):  # only OpenAI's models come in this form
        state = {name: x.to("cpu", copy=True) for name, x in module.state_dict().items()}
        return openai.from_stock(openai.stock_model(state, "This module"), LIVE_NAME)
    private = copy.deepcopy(module).to("cpu").float().eval().requires_grad_(False)
    libraries = {kind.__module__.partition(".")[0] for kind in type(module).__mro__}
    if "transformers" in libraries:
        return transformers.from_module(private, LIVE_NAME, tokenizer)
    if "open_clip" in libraries:
        return open_clip.from_module(private, LIVE_NAME, tokenizer)
    return look_alikes.from_clip_module(private, LIVE_NAME)


def _as_asked(backbone: Backbone, device: str | torch.device, precision: str) -> Backbone:
    own = backbone.hardware
    device = own.device if device == "auto" else device
    if Hardware.select(device, own.precision if precision == "auto" else precision) != own:
        raise InputError(
            f"This backbone is on {own.device} in {own.precision}. "
            "Give the device and the precision to load_backbone."
        )
    return backbone


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Other libraries fail with errors of many types, and with advice for their own users."""
    try:
        yield
    except CtptError:
        raise
    except ImportError as error:
        package = error.name or "a package that is missing"
        raise MissingError(
            f'{name} needs {package}. In a clone of ctpt, run: pip install ".[transformers]"'
        ) from error
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"Cannot load the backbone {name}: {cause}") from error
