"""CLIP's text encoder, as a differentiable function from a context to class features."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ctpt.model.hardware import Hardware
from ctpt.model.kernels.layers import Linear
from ctpt.model.kernels.transformer import Block, Norm
from ctpt.model.kernels.trie import Trie
from ctpt.model.prompts import Prompt

_SAVED_WIDTHS = 14  # what autograd keeps of a token in each block, in multiples of the width


class TextEncoder:
    """The weights. The residual stream is fp32 at every precision, to protect the gradient."""

    def __init__(self, model: Any, hardware: Hardware) -> None:
        self.hardware = hardware
        self.vocabulary = hardware.place(model.token_embedding.weight, torch.float32)
        self.width: int = self.vocabulary.shape[1]
        self.positions = hardware.place(model.positional_embedding, torch.float32)
        self.blocks = [Block(b, hardware, torch.float32) for b in model.transformer.resblocks]
        self.norm = Norm(model.ln_final, hardware, torch.float32)
        self.project = Linear(model.text_projection.T, None, hardware)


class ClassEncoder:
    """The text encoder bound to one prompt and one list of classes."""

    def __init__(self, text: TextEncoder, prompt: Prompt) -> None:
        self.text = text
        self.trie = Trie(prompt.sentences, text.hardware)
        written = text.vocabulary[prompt.context_tokens]
        self.initial_context = written if prompt.context is None else prompt.context  # [M, W]
        entries = self.trie.entries
        self._tuned_nodes = (entries < 0).nonzero()[:, 0]
        self._slots = ~entries[self._tuned_nodes]
        self._frozen = text.positions[self.trie.depths]
        self._frozen[entries >= 0] += text.vocabulary[entries[entries >= 0]]
        # Past the memory budget, a block's activations are made again in the backward pass.
        self._recompute = self.graph_bytes > text.hardware.graph_bytes()

    @property
    def graph_bytes(self) -> int:
        """Roughly the memory that one context's backward pass needs."""
        values = self._frozen.numel() * len(self.text.blocks) * _SAVED_WIDTHS
        return values * self.text.hardware.dtype.itemsize

    def __call__(self, context: Tensor, deeper: Sequence[Tensor] = ()) -> Tensor:
        """Contexts [B, M, W] -> unit class features [B, C, D], in fp32.

        As in MaPLe, `deeper[j]` [B, M, W] overwrites the context's states before block j + 1.
        """
        x = self._frozen.expand(len(context), -1, -1)
        x = x.index_add(1, self._tuned_nodes, context.index_select(1, self._slots))  # [B, N, W]
        *blocks, last = self.text.blocks
        for index, block in enumerate(blocks):
            if self._recompute and x.requires_grad:
                x = checkpoint(block, x, self.trie.attend, use_reentrant=False)
            else:
                x = block(x, self.trie.attend)
            if index < len(deeper):
                x = x.index_copy(1, self._tuned_nodes, deeper[index].index_select(1, self._slots))
        x = last(x, self.trie.attend, rows=self.trie.ends)  # [B, C, W]
        return F.normalize(self.text.project(self.text.norm(x)).float(), dim=-1)
