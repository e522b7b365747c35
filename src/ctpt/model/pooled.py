"""OpenAI's kind of ensemble: a class is the mean of its sentences, brought back to length 1."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt.errors import InputError
from ctpt.model.backbone import Backbone
from ctpt.model.classes import ClassEncoder
from ctpt.model.pretrained import Sentence
from ctpt.model.prompts import Prompt, build_prompt
from ctpt.model.tokenizer import Tokenizer
from ctpt.names.text import examples, reading
from ctpt.notes import note


class PooledEncoder(ClassEncoder):
    """For a prompt with several sentences a class."""

    def __init__(self, backbone: Backbone, prompt: Prompt) -> None:
        super().__init__(backbone, prompt)
        self._counts = list(prompt.counts)

    def __call__(self, context: Tensor, deeper: Sequence[Tensor] = ()) -> Tensor:
        by_class = super().__call__(context, deeper).split(self._counts, dim=1)
        return F.normalize(torch.stack([part.mean(1) for part in by_class], dim=1), dim=-1)


def pooled_prompt(
    tokenizer: Tokenizer, parts: Sequence[str | Mapping[str, list[str]]], classes: Sequence[str]
) -> Prompt:
    """From templates, whose words join in one context, and from descriptions, which stay frozen."""
    context: list[int] = []
    by_class: list[list[Sentence]] = [[] for _ in classes]
    for part in parts:
        if isinstance(part, str):
            prompt = build_prompt(tokenizer, part, classes, first_slot=len(context))
            context += prompt.context_tokens
            added = prompt.by_class()
        else:
            added = _described(tokenizer, part, classes)
        for sentences, more in zip(by_class, added, strict=True):
            sentences += more
    flat = [sentence for sentences in by_class for sentence in sentences]
    return Prompt(flat, context, counts=[len(sentences) for sentences in by_class])


def _described(
    tokenizer: Tokenizer, descriptions: Mapping[str, list[str]], classes: Sequence[str]
) -> list[tuple[Sentence, ...]]:
    if absent := [name for name in classes if not descriptions.get(reading(name))]:
        raise InputError(
            f"There is no description of {examples(absent)}. Add each class under its name. "
            f"The descriptions have {examples(list(descriptions))}."
        )
    tokens = [
        [tokenizer.encode(text.replace("{}", name)) for text in descriptions[name]]
        for name in map(reading, classes)
    ]
    if cut := sum(len(text) > tokenizer.room for texts in tokens for text in texts):
        note(f"Descriptions cut to the backbone's {tokenizer.length} tokens: {cut:,}.")
    return [tuple(tokenizer.sentence(x[: tokenizer.room]) for x in texts) for texts in tokens]
