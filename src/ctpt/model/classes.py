"""Class features as a differentiable function of a context."""

import math
from collections.abc import Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ctpt.model.backbone import Backbone
from ctpt.model.loss_scale import TEXT_TOTAL, LossScale
from ctpt.model.prompts import Prompt

_SAVED_WIDTHS = 14  # what autograd keeps of a token in each block, in multiples of the width


class ClassEncoder:
    """The text encoder, bound to one prompt and one list of classes."""

    def __init__(self, backbone: Backbone, prompt: Prompt) -> None:
        text, hardware, sentences = backbone.text, backbone.hardware, prompt.sentences
        self.prompt = prompt
        written = text.vocabulary[prompt.context_tokens]
        self.initial_context = written if prompt.context is None else prompt.context  # [M, W]
        self._parts = [text.bind(sentences)]
        self.tokens = self._parts[0].tokens
        values = self.tokens * text.vocabulary.shape[1] * text.depth * _SAVED_WIDTHS
        self.graph_bytes = values * hardware.dtype.itemsize  # of one context's backward pass
        # A long list goes in parts, whose activations are made again in the backward pass.
        if self.graph_bytes > hardware.graph_bytes() / 3:
            size = math.ceil(len(sentences) * hardware.graph_bytes() / 24 / self.graph_bytes)
            starts = range(0, len(sentences), size)
            self._parts = [text.bind(sentences[start : start + size]) for start in starts]

    def start(self, features: Tensor | None = None) -> Tensor:
        """The context [1, M, W], or [B, M, W] if a meta-net shifts it by features [B, D]."""
        if self.prompt.meta_net is None:
            return self.initial_context[None]
        return self.initial_context + self.prompt.meta_net(features)[:, None]

    @cached_property
    def initial_features(self) -> Tensor:
        """[1, C, D], for a prompt without a meta-net."""
        return self(self.start())

    def __call__(self, context: Tensor, deeper: Sequence[Tensor] = ()) -> Tensor:
        """Contexts [B, M, W] -> unit class features [B, C, D], in fp32.

        As in MaPLe, `deeper[j]` [B, M, W] overwrites the context's states before block j + 1.
        """
        scale = LossScale(TEXT_TOTAL)
        context, *deeper = map(scale.input, (context, *(deeper or self.prompt.deeper)))
        if len(self._parts) > 1 and context.requires_grad:
            parts = [checkpoint(x, context, deeper, use_reentrant=False) for x in self._parts]
        else:
            parts = [part(context, deeper) for part in self._parts]
        return scale.outputs(F.normalize(torch.cat(parts, dim=1).float(), dim=-1))[0]


def similarities(views: Tensor, classes: Tensor) -> Tensor:
    """Image features [B, V, D] and class features [B or 1, C, D] -> [B, V, C].

    On CUDA, torch sends a batch of outer products to Triton, which needs a C compiler. The
    backward pass of a batched product with one view would be such a batch.
    """
    if len(classes) == 1:
        return F.linear(views, classes[0])
    if views.shape[1] == 1:
        return torch.linalg.vecdot(views, classes)[:, None]
    return views @ classes.mT
