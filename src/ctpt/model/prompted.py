"""CLIP with a trainable context: CoOp and CoCoOp. The parameters have the authors' names."""

import copy
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor, nn

from ctpt.model.backbone import Backbone
from ctpt.model.checkpoint import TEXT_LEARNER
from ctpt.model.classes import ClassEncoder, similarities
from ctpt.model.prompts import Layout, Prompt


class TextPrompts(nn.Module):
    """CoOp's context. With a meta-net it is CoCoOp's, and each image shifts it."""

    def __init__(self, context: Tensor, meta_inputs: int = 0) -> None:
        super().__init__()
        self.ctx = nn.Parameter(context)
        self.meta_net = None
        if meta_inputs:
            hidden = meta_inputs // 16
            self.meta_net = nn.Sequential(
                OrderedDict(
                    linear1=nn.Linear(meta_inputs, hidden),
                    relu=nn.ReLU(),
                    linear2=nn.Linear(hidden, context.shape[-1]),
                )
            )

    def forward(self, features: Tensor) -> Tensor:
        """Image features [B, D] -> contexts [B, M, W], or [1, M, W] without a meta-net."""
        context = self.ctx.flatten(0, -2)[None]
        return context if self.meta_net is None else context + self.meta_net(features)[:, None]


class PromptedClip:
    """Only `learner` has parameters, and they are fp32 at every precision."""

    folder_name = TEXT_LEARNER  # where the authors' code looks for its checkpoints
    key_prefix = ""  # and how it names their tensors

    def __init__(
        self, backbone: Backbone, classes: Sequence[str], layout: Layout, learner: nn.Module
    ) -> None:
        self.backbone = backbone
        self.classes = list(classes)
        self.layout = layout
        self.learner = learner.to(backbone.hardware.device)
        self._sentences = layout.prompt(backbone.tokenizer, classes)
        self._encoders: dict[Backbone, ClassEncoder] = {}

    @property
    def encoder(self) -> ClassEncoder:
        if self.backbone not in self._encoders:
            self._encoders[self.backbone] = ClassEncoder(self.backbone, self._sentences)
        return self._encoders[self.backbone]

    def on(self, backbone: Backbone) -> Self:
        """The same learner on the backbone at another precision, for a step that overflows."""
        twin = copy.copy(self)
        twin.backbone = backbone
        return twin

    @property
    def images_per_graph(self) -> int:
        """How many images one backward pass should take."""
        if self.learner.meta_net is None:
            return 1 << 20  # they share one text pass, and add nothing to the graph
        return self.backbone.hardware.contexts_per_pass(
            self.encoder.graph_bytes, self.encoder.tokens
        )

    def image_features(self, views: Tensor) -> Tensor:
        """Pixels from 0 to 255 [N, 3, S, S] -> unit features [N, D]."""
        with torch.no_grad():
            return self.backbone.image_features(views)

    def class_features(self, features: Tensor) -> Tensor:
        """Image features [B, D] -> [B, C, D] with a meta-net, else [1, C, D]."""
        return self.encoder(self.learner(features))

    def logits(self, features: Tensor, classes: Tensor) -> Tensor:
        """Image features [B, D] and their `class_features` -> [B, C]."""
        return similarities(self.backbone.logit_scale * features[:, None], classes)[:, 0]

    def as_trained(self) -> tuple[Backbone, Prompt]:
        """What a classifier needs. Both share the learner's tensors."""
        context, meta_net = self.learner.get_parameter("ctx").data, self.learner.meta_net
        assert not isinstance(meta_net, Tensor)
        prompt = replace(self._sentences, context=context.flatten(0, -2), meta_net=meta_net)
        return self.backbone, prompt


def coop(
    backbone: Backbone, classes: Sequence[str], layout: Layout, meta_net: bool
) -> PromptedClip:
    context = starting_context(backbone, layout, len(classes))
    learner = TextPrompts(context, backbone.dimension if meta_net else 0)
    return PromptedClip(backbone, classes, layout, learner)


@contextmanager
def seeded(backbone: Backbone, seed: int = 0) -> Iterator[None]:
    """For making a learner. The caller's random numbers are left alone."""
    with backbone.hardware.isolated(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def starting_context(backbone: Backbone, layout: Layout, classes: int) -> Tensor:
    """The embeddings of the layout's words, or noise: [M, W] or [C, M, W], on the CPU."""
    vocabulary = backbone.text.vocabulary
    if tokens := layout.initial_tokens(backbone.tokenizer):
        return vocabulary[tokens].cpu()
    copies = [classes] if layout.class_specific else []
    return 0.02 * torch.randn(*copies, layout.length, vocabulary.shape[1])
