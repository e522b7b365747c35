"""A learned prompt: the one way from a checkpoint to a model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ctpt.checks import choose
from ctpt.errors import InputError
from ctpt.model.backbone import Backbone
from ctpt.model.checkpoint import Checkpoint
from ctpt.model.maple import Maple, maple_layout
from ctpt.model.prompted import PromptedClip, coop, seeded
from ctpt.model.prompts import Layout


@dataclass(frozen=True, eq=False)
class LearnedPrompt:
    """A CoOp, CoCoOp or MaPLe checkpoint, and how to read it."""

    checkpoint: Checkpoint
    layout: Layout
    raw_meta_input: bool = False

    @classmethod
    def read(
        cls,
        source: str | os.PathLike[str],
        epoch: int | None = None,
        position: str = "end",
        meta_input: str = "unit",
        words: str | None = None,
    ) -> LearnedPrompt:
        """Read a checkpoint file, or find one in a training run's folder.

        Args:
            position: Where the class name goes, for a file from CoOp's own code.
            meta_input: What CoCoOp's meta-net reads: the `"unit"` feature that it was trained on,
                or the `"raw"` one that TPT's and C-TPT's code give it.
            words: The `CTX_INIT` of a file from the authors' code. `None` is their default.
        """
        checkpoint = Checkpoint.read(source, epoch)
        raw = choose("meta-net input", meta_input, ["unit", "raw"]) == "raw"
        layout = _stored_layout(checkpoint, position, words)
        return cls(checkpoint, layout, raw and checkpoint.method == "CoCoOp")

    @classmethod
    def given(cls, source: str | os.PathLike[str] | LearnedPrompt) -> LearnedPrompt:
        return source if isinstance(source, LearnedPrompt) else cls.read(source)

    @classmethod
    def of(cls, model: PromptedClip) -> LearnedPrompt:
        """A copy of the model's prompts as they are now."""
        tensors = {name: x.to("cpu", copy=True) for name, x in model.learner.state_dict().items()}
        trained = {"backbone": model.backbone.name, "weights": model.backbone.fingerprint}
        extras = {"settings": trained, "classes": model.classes}
        return cls(Checkpoint("This prompt", tensors, extras), model.layout)

    def bind(self, backbone: Backbone, classes: Sequence[str]) -> PromptedClip:
        """The model for these classes. The file's shapes decide the length and the depth."""
        checkpoint = self.checkpoint
        checkpoint.check_backbone(backbone)
        with seeded(backbone):
            if checkpoint.method == "MaPLe":
                deeper = sum(key.startswith("compound_prompts_text.") for key in checkpoint.tensors)
                model: PromptedClip = Maple(backbone, classes, self.layout, 1 + deeper)
            else:
                model = coop(backbone, classes, self.layout, checkpoint.method == "CoCoOp")
            load_into(model, checkpoint)
        return model

    def describe(self) -> dict[str, object]:
        """What a run's settings say in place of a written prompt."""
        settings: dict[str, object] = {
            "prompt": (f"learned by {self.checkpoint.method}",),
            "checkpoint": self.checkpoint.digest,
            "class_position": self.layout.position,
        }
        return settings | ({"meta_input": "raw"} if self.raw_meta_input else {})


def load_into(model: PromptedClip, checkpoint: Checkpoint) -> None:
    checkpoint.check_shapes(model.learner.state_dict())
    trained = checkpoint.extras.get("classes", model.classes)
    if checkpoint.tensors["ctx"].ndim == 3 and trained != model.classes:
        raise InputError(f"{checkpoint.path} has a context for each of other classes than these.")
    model.learner.load_state_dict(checkpoint.tensors)


def _stored_layout(checkpoint: Checkpoint, position: str, words: str | None) -> Layout:
    """The arguments serve for the authors' files, which record neither."""
    context = checkpoint.tensors["ctx"]
    if context.ndim not in (2, 3) or context.numel() == 0:
        raise InputError(
            f"{checkpoint.path}: ctx is {list(context.shape)}, and should be [tokens, width] or "
            "[classes, tokens, width]."
        )
    if checkpoint.method == "MaPLe":
        layout = maple_layout(context.shape[-2], "a photo of a" if words is None else words)
    else:
        position = position if checkpoint.method == "CoOp" else "end"
        layout = Layout(context.shape[-2], position, words or "", context.ndim == 3)
    return replace(layout, **checkpoint.extras.get("layout", {}))
