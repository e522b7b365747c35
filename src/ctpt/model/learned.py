"""CoOp's and CoCoOp's learned prompts. The parameters have the authors' names."""

import os
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from ctpt.checks import choose
from ctpt.errors import InputError
from ctpt.model.checkpoint import Checkpoint
from ctpt.model.clip import Clip
from ctpt.model.kernels.text import TextEncoder
from ctpt.model.prompts import Layout, Prompt


class TextPrompts(nn.Module):
    """CoOp's context. With a meta-net it is CoCoOp's, and each image shifts it."""

    def __init__(self, clip: Clip, layout: Layout, classes: int, meta_net: bool = False) -> None:
        super().__init__()
        self.ctx = nn.Parameter(starting_context(clip.text, layout, classes))
        self.meta_net = None
        if meta_net:
            hidden = clip.dimension // 16
            self.meta_net = nn.Sequential(
                OrderedDict(
                    linear1=nn.Linear(clip.dimension, hidden),
                    relu=nn.ReLU(),
                    linear2=nn.Linear(hidden, clip.text.width),
                )
            )

    def forward(self, features: Tensor) -> Tensor:
        """Image features [B, D] -> contexts [B, M, W], or [1, M, W] without a meta-net."""
        context = self.ctx.flatten(0, -2)[None]
        return context if self.meta_net is None else context + self.meta_net(features)[:, None]


def starting_context(text: TextEncoder, layout: Layout, classes: int) -> Tensor:
    """The embeddings of the layout's words, or noise: [M, W] or [C, M, W], on the CPU."""
    if tokens := layout.initial_tokens():
        return text.vocabulary[tokens].cpu()
    copies = [classes] if layout.class_specific else []
    return 0.02 * torch.randn(*copies, layout.length, text.width)


def stored_layout(checkpoint: Checkpoint, position: str = "end", words: str = "") -> Layout:
    """The arguments serve for the authors' files, which record neither."""
    context = checkpoint.tensors["ctx"]
    if context.ndim not in (2, 3) or context.numel() == 0:
        raise InputError(
            f"{checkpoint.path}: ctx is {list(context.shape)}, and should be [tokens, width] or "
            "[classes, tokens, width]."
        )
    layout = Layout(context.shape[-2], position, words, class_specific=context.ndim == 3)
    return replace(layout, **checkpoint.extras.get("layout", {}))


def load_into(module: nn.Module, checkpoint: Checkpoint, classes: Sequence[str]) -> None:
    checkpoint.check_shapes(module.state_dict())
    trained = checkpoint.extras.get("classes", list(classes))
    if checkpoint.tensors["ctx"].ndim == 3 and trained != list(classes):
        raise InputError(f"{checkpoint.path} has a context for each of other classes than these.")
    module.load_state_dict(checkpoint.tensors)


@dataclass(frozen=True, eq=False)
class LearnedPrompt:
    """A CoOp or CoCoOp checkpoint, and how test-time tuning is to read it."""

    checkpoint: Checkpoint
    layout: Layout
    raw_meta_input: bool

    @classmethod
    def read(
        cls,
        source: str | os.PathLike[str],
        epoch: int | None = None,
        position: str = "end",
        meta_input: str = "unit",
    ) -> "LearnedPrompt":
        """Read a checkpoint file, or find one in a training run's folder.

        Args:
            position: Where the class name goes, for a file from CoOp's own code.
            meta_input: What CoCoOp's meta-net reads: the `"unit"` feature that it was trained on,
                or the `"raw"` one that TPT's and C-TPT's code give it.
        """
        checkpoint = Checkpoint.read(source, epoch)
        checkpoint.require("CoOp", "CoCoOp")
        raw = choose("meta-net input", meta_input, ["unit", "raw"]) == "raw"
        if checkpoint.method == "CoOp":
            return cls(checkpoint, stored_layout(checkpoint, position), False)
        return cls(checkpoint, stored_layout(checkpoint), raw)

    def bind(self, clip: Clip, classes: Sequence[str]) -> tuple[Prompt, nn.Module | None]:
        """The prompt for these classes, and CoCoOp's meta-net."""
        with torch.random.fork_rng(devices=[]):  # leave the caller's random numbers alone
            module = TextPrompts(clip, self.layout, len(classes), self.checkpoint.method != "CoOp")
        load_into(module, self.checkpoint, classes)
        module.requires_grad_(False).to(clip.hardware.device)
        prompt = replace(self.layout.prompt(classes), context=module.ctx.data.flatten(0, -2))
        return prompt, module.meta_net

    def describe(self) -> dict[str, object]:
        """What a run's settings say in place of a written prompt."""
        settings: dict[str, object] = {
            "prompt": (f"learned by {self.checkpoint.method}",),
            "checkpoint": self.checkpoint.digest,
            "class_position": self.layout.position,
        }
        return settings | ({"meta_input": "raw"} if self.raw_meta_input else {})
