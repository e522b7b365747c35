"""The base of trainers whose model is CLIP with learned prompts."""

from typing import Any

from ctpt.errors import InputError
from ctpt.experiments.identity import Settings
from ctpt.experiments.trainers.base import Trainer
from ctpt.model.learned import LearnedPrompt

_OF_TRAINING = ("lam", "shots", "trained_on")


class PromptedTrainer(Trainer):
    """A subclass names its `family` of checkpoints, and its `node` under `TRAINER`."""

    family: str
    node: str
    reads_prompt = False

    def check_cfg(self, cfg: Any) -> None:
        if self.options.METHOD:
            raise InputError(f"{type(self).__name__} has no use for TRAINER.CTPT.METHOD.")
        if self.options.PROMPT is not None and not self.reads_prompt:
            raise InputError(
                f"{type(self).__name__} has no use for TRAINER.CTPT.PROMPT. "
                f"Training starts from TRAINER.{self.node}.CTX_INIT."
            )

    def build_model(self) -> None:
        self.prompt_options = self.cfg.TRAINER[self.node]
        self.position: str = self.prompt_options.get("CLASS_TOKEN_POSITION", "end")
        self.words: str = self.prompt_options.CTX_INIT.replace("_", " ")
        self.load_model(self.cfg.MODEL.INIT_WEIGHTS)

    def load_model(self, directory: str, epoch: int | None = None) -> None:
        """Take the prompts from a file or a training run's folder."""
        if source := directory or self.options.CHECKPOINT:
            self.learned = LearnedPrompt.read(source, epoch, self.position, words=self.words)
            self.learned.checkpoint.require(self.family)

    def require_learned(self) -> LearnedPrompt:
        if self.learned is None:
            raise InputError(
                f"{type(self).__name__} has no trained prompt to test. Give --model-dir: the "
                f"folder of a {self.family}CTPT run, or a {self.family} checkpoint file."
            )
        return self.learned

    def method_settings(self) -> Settings:
        learned = self.require_learned()
        learned.bind(self.backbone, self.classnames)  # a misfit must not claim the output folder
        trained = learned.checkpoint.extras.get("settings", {})
        return {
            **{key: trained[key] for key in _OF_TRAINING if key in trained},
            "checkpoint": learned.checkpoint.digest,
            "class_position": learned.layout.position,
            "ctx_init": learned.layout.words,
            "seed": self.seed,
        }
