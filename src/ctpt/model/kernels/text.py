"""CLIP's text encoder, over a tree of sentences."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ctpt.model.hardware import Hardware
from ctpt.model.kernels.layers import Linear
from ctpt.model.kernels.transformer import Norm, take_blocks
from ctpt.model.kernels.trie import Trie
from ctpt.model.pretrained import Sentence


class TextEncoder:
    """The weights. The residual stream is fp32 at every precision, to protect the gradient."""

    def __init__(self, model: Any, hardware: Hardware, consume: bool) -> None:
        self.hardware = hardware
        self.vocabulary = hardware.place(model.token_embedding.weight, torch.float32, copy=False)
        self.positions = hardware.place(model.positional_embedding, torch.float32)
        self.blocks = take_blocks(model.transformer.resblocks, hardware, torch.float32, consume)
        self.depth = len(self.blocks)
        self.norm = Norm(model.ln_final, hardware, torch.float32)
        self.project = Linear(model.text_projection.T, None, hardware)

    def feature_basis(self) -> Tensor:
        """Orthonormal rows [R, D] that span every feature."""
        return torch.linalg.qr(self.project.weight.to_dense().double()).Q.T.float()

    def bind(self, sentences: Sequence[Sentence]) -> _TreeOfSentences:
        return _TreeOfSentences(self, sentences)


class _TreeOfSentences:
    def __init__(self, text: TextEncoder, sentences: Sequence[Sentence]) -> None:
        self.text = text
        self.trie = Trie(sentences, text.hardware)
        self.tokens = len(self.trie)
        entries = self.trie.entries
        self._tuned_nodes = (entries < 0).nonzero()[:, 0]
        self._slots = ~entries[self._tuned_nodes]
        self._frozen = text.positions[self.trie.depths]
        self._frozen[entries >= 0] += text.vocabulary[entries[entries >= 0]]

    def __call__(self, context: Tensor, deeper: Sequence[Tensor]) -> Tensor:
        x = self._frozen.expand(len(context), -1, -1)
        x = x.index_add(1, self._tuned_nodes, context.index_select(1, self._slots))  # [B, N, W]
        *blocks, last = self.text.blocks
        for index, block in enumerate(blocks):
            x = block(x, self.trie.attend)
            if index < len(deeper):
                x = x.index_copy(1, self._tuned_nodes, deeper[index].index_select(1, self._slots))
        x = last(x, self.trie.attend, rows=self.trie.ends)  # [B, C, W]
        return self.text.project(self.text.norm(x))
