"""The base of trainers whose model is CLIP with learned prompts."""

from dataclasses import fields
from typing import Any, TypeVar

from ctpt.errors import InputError
from ctpt.experiments.trainers.base import Trainer
from ctpt.model.checkpoint import Checkpoint
from ctpt.model.clip import Clip
from ctpt.model.prompted import PromptedClip, restore
from ctpt.model.weights import backbone_name, load_model, weights_digest

T = TypeVar("T")

_OF_TRAINING = ("lam", "shots", "trained_on")


def from_node(kind: type[T], node: Any, **given: Any) -> T:
    """The dataclass `kind`, whose fields are keys of the config's `node` in lower case.

    A key that is `None` leaves the field's default.
    """
    values = {field.name: node[field.name.upper()] for field in fields(kind)}  # type: ignore[arg-type]
    values = {name: value for name, value in values.items() if value is not None}
    return kind(**{k: tuple(v) if isinstance(v, list) else v for k, v in values.items()} | given)


class PromptedTrainer(Trainer):
    """A subclass names its `family` of checkpoints, and its `node` under `TRAINER`."""

    family: str
    node: str
    model: PromptedClip
    reads_prompt = False

    def check_cfg(self, cfg: Any) -> None:
        if self.options.METHOD:
            raise InputError(
                f"TRAINER.CTPT.METHOD is for per-image trainers, not for {type(self).__name__}."
            )
        if self.options.PROMPT is not None and not self.reads_prompt:
            raise InputError(
                f"{type(self).__name__} has no use for TRAINER.CTPT.PROMPT. "
                f"Training starts from TRAINER.{self.node}.CTX_INIT."
            )

    def build_model(self) -> None:
        stock = load_model(self.backbone)
        self.identity = {"backbone": backbone_name(self.backbone), "weights": weights_digest(stock)}
        with self.hardware.isolated():
            self.clip = Clip(stock, self.hardware)
        self.seed = max(0, self.cfg.SEED)
        self.prompt_options = self.cfg.TRAINER[self.node]
        self.position: str = self.prompt_options.get("CLASS_TOKEN_POSITION", "end")
        self.words: str = self.prompt_options.CTX_INIT.replace("_", " ")
        self.checkpoint: Checkpoint | None = None
        self.load_model(self.cfg.MODEL.INIT_WEIGHTS)

    def load_model(self, directory: str, epoch: int | None = None) -> None:
        """Take the prompts from a file or a training run's folder, for this data set's classes."""
        if source := directory or self.options.CHECKPOINT:
            self.checkpoint = self.restore(Checkpoint.read(source, epoch))

    def restore(self, checkpoint: Checkpoint) -> Checkpoint:
        checkpoint.require(self.family)
        checkpoint.check_backbone(self.identity["backbone"], self.identity["weights"])
        with self.hardware.isolated():
            self.model = restore(self.clip, self.classnames, checkpoint, self.position, self.words)
        return checkpoint

    def require_checkpoint(self) -> Checkpoint:
        if self.checkpoint is None:
            raise InputError(
                f"{type(self).__name__} has no trained prompt to test. Give --model-dir: the "
                f"folder of a {self.family}CTPT run, or a {self.family} checkpoint file."
            )
        return self.checkpoint

    def method_settings(self) -> dict[str, Any]:
        checkpoint, layout = self.require_checkpoint(), self.model.layout
        trained = checkpoint.extras.get("settings", {})
        return {
            **self.identity,
            **{key: trained[key] for key in _OF_TRAINING if key in trained},
            "checkpoint": checkpoint.digest,
            "class_position": layout.position,
            "ctx_init": layout.words,
            "seed": self.seed,
        }
