"""MaPLe (Khattak et al., 2023): trainable prompts in the first blocks of both encoders."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from ctpt.checks import integer
from ctpt.errors import InputError
from ctpt.model.backbone import Backbone
from ctpt.model.checkpoint import MAPLE_LEARNER, TEXT_LEARNER, tensors_digest
from ctpt.model.kernels.vit import VisionTransformer
from ctpt.model.prompted import PromptedClip, starting_context
from ctpt.model.prompts import Layout, Prompt


class CoupledPrompts(nn.Module):
    """A text prompt for each of the first blocks, and a linear map from each to an image prompt."""

    def __init__(self, context: Tensor, depth: int, image_width: int) -> None:
        super().__init__()
        self.ctx = nn.Parameter(context)
        self.proj = nn.Linear(context.shape[1], image_width)
        deeper, shared = range(depth - 1), nn.Linear(context.shape[1], image_width)
        self.compound_prompts_text = nn.ParameterList(
            0.02 * torch.randn_like(context) for _ in deeper
        )
        self.compound_prompt_projections = nn.ModuleList(copy.deepcopy(shared) for _ in deeper)

    def text(self) -> list[Tensor]:
        return [self.ctx, *self.compound_prompts_text]

    def image(self) -> list[Tensor]:
        maps = [self.proj, *self.compound_prompt_projections]
        return [project(prompt) for project, prompt in zip(maps, self.text(), strict=True)]


class Maple(PromptedClip):
    folder_name = MAPLE_LEARNER
    key_prefix = f"{TEXT_LEARNER}."
    learner: CoupledPrompts

    def __init__(
        self, backbone: Backbone, classes: Sequence[str], layout: Layout, depth: int
    ) -> None:
        visual = backbone.visual
        if not isinstance(visual, VisionTransformer):
            raise InputError(
                f"MaPLe needs a ViT with OpenAI's architecture, which {backbone.name} is not."
            )
        blocks = len(visual.blocks) + 1
        self.depth = integer("The prompt depth", depth, 1, min(blocks, backbone.text.depth))
        self.inputs_shape = [blocks, len(visual.positions) + layout.length, visual.width]
        context = starting_context(backbone, layout, len(classes))
        super().__init__(backbone, classes, layout, CoupledPrompts(context, depth, visual.width))

    @property
    def images_per_graph(self) -> int:
        return max(8, self.backbone.views_per_pass // 4)  # ViT-B/16 keeps about 0.1 GB an image

    def image_features(self, views: Tensor) -> Tensor:
        return self.with_block_inputs(views, 0)[0]

    def with_block_inputs(self, views: Tensor, blocks: int) -> tuple[Tensor, list[Tensor]]:
        """Unit features [N, D], and the inputs [N, T, W] of the first `blocks` blocks."""
        return self.backbone.prompted_features(views, self.learner.image(), blocks)

    def class_features(self, features: Tensor | None = None) -> Tensor:
        first, *deeper = (prompt[None] for prompt in self.learner.text())
        return self.encoder(first, deeper)

    def as_trained(self) -> tuple[Backbone, Prompt]:
        first, *deeper = (prompt.data for prompt in self.learner.text())
        digest = f"{self.backbone.fingerprint}+{tensors_digest(self.learner.state_dict())}"
        backbone = self.backbone.with_image_prompts(self.learner.image(), digest)
        return backbone, replace(self._sentences, context=first, deeper=[x[None] for x in deeper])


def maple_layout(length: int, words: str) -> Layout:
    """MaPLe starts from noise, and drops the words, if it has more than four vectors."""
    return Layout(length, words=words.replace("_", " ") if length <= 4 else "")
