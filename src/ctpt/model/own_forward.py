"""Any model's encoders through its own forward pass. Half precision is autocast."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ctpt.model.fingerprint import fingerprint
from ctpt.model.hardware import Hardware
from ctpt.model.kernels.reroute import OnednnLinear, Packed
from ctpt.model.pretrained import ImageTower, Preprocessing, Pretrained, Sentence
from ctpt.model.switches import no_cudnn_attention
from ctpt.model.tokenizer import Tokenizer


@dataclass(frozen=True)
class OwnForward:
    """The parts of a library's model that we call."""

    module: nn.Module
    encode_image: Callable[[Tensor], Tensor]
    encode_text: Callable[[Tensor], Tensor]
    embedding: Any  # the module that looks tokens up
    tokenizer: Tokenizer

    def pretrained(self, name: str, preprocessing: Preprocessing) -> Pretrained:
        for part in self.module.modules():
            # A pass that is made again during the backward pass would not go through oneDNN.
            if "grad_checkpointing" in vars(part):
                vars(part)["grad_checkpointing"] = False
        tokens = torch.tensor([self.tokenizer.padded(self.tokenizer.sentence([]))])
        dimension = self.encode_text(tokens).shape[-1]
        digest = fingerprint(self.module, self.tokenizer, preprocessing)
        towers = (partial(OwnText, self), self._image_tower)
        return Pretrained(
            name, digest, self.module, dimension, self.tokenizer, preprocessing, *towers
        )

    def _image_tower(self, hardware: Hardware, _consume: bool) -> ImageTower:
        self.module.to(hardware.device)
        packed: Packed = {}

        def visual(pixels: Tensor, _: Sequence[Tensor]) -> Tensor:
            with _arithmetic(hardware, packed):
                # A ViT's tokens keep this layout. In the other, each of its norms makes a copy.
                return self.encode_image(pixels.contiguous(memory_format=torch.channels_last))

        return visual


class OwnText:
    """Puts the context in the place of some rows of the token embedding's output."""

    def __init__(self, model: OwnForward, hardware: Hardware, _consume: bool) -> None:
        self.model, self.hardware = model, hardware
        model.module.to(hardware.device)
        self.vocabulary: Tensor = model.embedding.weight.detach()
        towers = (part for name, part in model.module.named_modules() if not name.startswith("vis"))
        self.depth = max((len(x) for x in towers if isinstance(x, nn.ModuleList)), default=1)
        self._call = threading.local()
        model.embedding.register_forward_hook(self._replace_rows)

    def bind(self, sentences: Sequence[Sentence]) -> _PaddedSentences:
        return _PaddedSentences(self, sentences)

    def encode(self, tokens: Tensor, tuned: Tensor, rows: Tensor) -> Tensor:
        """Tokens [N, T] -> [N, D], with `rows` [N, T, W] where `tuned` [N, T] is true."""
        self._call.replacement = tuned[..., None], rows
        try:
            with _arithmetic(self.hardware), no_cudnn_attention:
                return self.model.encode_text(tokens)
        finally:
            self._call.replacement = None

    def _replace_rows(self, _: nn.Module, __: Any, embeddings: Tensor) -> Tensor:
        if (replacement := getattr(self._call, "replacement", None)) is None:
            return embeddings
        tuned, rows = replacement
        return torch.where(tuned, rows, embeddings)


class _PaddedSentences:
    def __init__(self, text: OwnText, sentences: Sequence[Sentence]) -> None:
        tokenizer, self._text = text.model.tokenizer, text
        entries = torch.tensor(list(map(tokenizer.padded, sentences)), device=text.hardware.device)
        self.tokens = entries.numel()
        self._tuned, self._slots = entries < 0, (~entries).clamp(min=0)  # [C, T]
        # An ordinary word stands in, as the model finds its end token and its padding by number.
        self._ids = entries.masked_fill(self._tuned, tokenizer.encode("x")[-1])

    def __call__(self, context: Tensor, _: Sequence[Tensor]) -> Tensor:
        count = len(context)
        if context.shape[1] == 0:  # a prompt without words
            context = context.new_zeros(count, 1, context.shape[2])
        rows = context[:, self._slots].flatten(0, 1)  # [B * C, T, W]
        features = self._text.encode(self._ids.repeat(count, 1), self._tuned.repeat(count, 1), rows)
        return features.unflatten(0, (count, -1))


def _arithmetic(hardware: Hardware, packed: Packed | None = None) -> AbstractContextManager:
    if hardware.dtype != torch.float32:
        return torch.autocast(hardware.device.type, hardware.dtype)
    return OnednnLinear(packed) if hardware.onednn_linear else nullcontext()
