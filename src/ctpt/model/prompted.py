"""CLIP with trainable prompts: CoOp and CoCoOp in the text encoder, MaPLe in both encoders."""

import copy
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ctpt.checks import integer
from ctpt.errors import InputError
from ctpt.model.checkpoint import MAPLE_LEARNER, TEXT_LEARNER, Checkpoint
from ctpt.model.clip import Clip
from ctpt.model.kernels.text import ClassEncoder
from ctpt.model.kernels.vit import VisionTransformer
from ctpt.model.learned import TextPrompts, load_into, starting_context, stored_layout
from ctpt.model.prompts import Layout


class PromptedClip:
    """CoOp, or CoCoOp. Only `learner` has parameters, and they are fp32 at every precision."""

    folder_name = TEXT_LEARNER  # where the authors' code looks for its checkpoints
    key_prefix = ""  # and how it names their tensors

    def __init__(
        self, clip: Clip, classes: Sequence[str], layout: Layout, learner: nn.Module
    ) -> None:
        self.clip = clip
        self.classes = list(classes)
        self.layout = layout
        self.learner = learner.to(clip.hardware.device)
        self.encoder = ClassEncoder(clip.text, layout.prompt(classes))
        self.conditional = getattr(learner, "meta_net", None) is not None

    @property
    def images_per_graph(self) -> int:
        """How many images one backward pass should take."""
        if not self.conditional:
            return 1 << 20  # they share one text pass, and add nothing to the graph
        hardware = self.clip.hardware
        fit = hardware.graph_bytes() // self.encoder.graph_bytes
        return max(1, min(fit, hardware.tokens_per_pass() // len(self.encoder.trie)))

    def image_features(self, views: Tensor) -> Tensor:
        """Pixels from 0 to 255 [N, 3, S, S] -> unit features [N, D]."""
        with torch.no_grad():
            return self.clip.encode_views(views)

    def class_features(self, features: Tensor) -> Tensor:
        """Image features [B, D] -> [B, C, D], or [1, C, D] unless `conditional`."""
        return self.encoder(self.learner(features))

    def logits(self, features: Tensor, classes: Tensor) -> Tensor:
        """Image features [B, D] and their `class_features` -> [B, C]."""
        return torch.einsum("bd,bcd->bc", self.clip.logit_scale * features, classes)


def coop(clip: Clip, classes: Sequence[str], layout: Layout, meta_net: bool) -> PromptedClip:
    return PromptedClip(clip, classes, layout, TextPrompts(clip, layout, len(classes), meta_net))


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
    """MaPLe (Khattak et al., 2023)."""

    folder_name = MAPLE_LEARNER
    key_prefix = f"{TEXT_LEARNER}."
    learner: CoupledPrompts

    def __init__(self, clip: Clip, classes: Sequence[str], layout: Layout, depth: int) -> None:
        if not isinstance(clip.visual, VisionTransformer):
            raise InputError("MaPLe's prompts are image tokens, so it needs a ViT, not a ResNet.")
        self.visual = clip.visual
        self.blocks = len(self.visual.blocks) + 1
        self.depth = integer("The prompt depth", depth, 1, min(self.blocks, len(clip.text.blocks)))
        context = starting_context(clip.text, layout, len(classes))
        super().__init__(clip, classes, layout, CoupledPrompts(context, depth, self.visual.width))

    @property
    def images_per_graph(self) -> int:
        return max(8, self.clip.views_per_pass // 4)  # ViT-B/16 keeps about 0.1 GB an image

    def image_features(self, views: Tensor, inputs: list[Tensor] | None = None) -> Tensor:
        """Each block's input [N, T, W] is appended to `inputs`."""
        whole = torch.is_grad_enabled() or inputs is not None
        chunks, prompts = (
            [views] if whole else views.split(self.clip.views_per_pass),
            self.learner.image(),
        )
        features = [self.visual(self.clip.normalise(chunk), prompts, inputs) for chunk in chunks]
        return F.normalize(torch.cat(features).float(), dim=-1)

    def class_features(self, features: Tensor | None = None) -> Tensor:
        first, *deeper = (prompt[None] for prompt in self.learner.text())
        return self.encoder(first, deeper)


def maple_layout(length: int, words: str) -> Layout:
    """MaPLe starts from noise, and drops the words, if it has more than four vectors."""
    return Layout(length, words=words.replace("_", " ") if length <= 4 else "")


def restore(
    clip: Clip,
    classes: Sequence[str],
    checkpoint: Checkpoint,
    position: str = "end",
    words: str = "",
) -> PromptedClip:
    """The model in `checkpoint`, for these classes. Its shapes decide the length and the depth."""
    layout = stored_layout(checkpoint, position, words)
    with torch.random.fork_rng(devices=[]):
        if checkpoint.method == "MaPLe":
            deeper = sum(name.startswith("compound_prompts_text.") for name in checkpoint.tensors)
            layout = maple_layout(layout.length, layout.words)
            model: PromptedClip = Maple(clip, classes, layout, 1 + deeper)
        else:
            model = coop(clip, classes, layout, checkpoint.method == "CoCoOp")
    load_into(model.learner, checkpoint, classes)
    return model
