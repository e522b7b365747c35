"""The base of trainers that are a `Classifier` over a data set."""

from dataclasses import asdict
from functools import partial
from typing import Any

from ctpt.classifier import Classifier
from ctpt.errors import InputError
from ctpt.experiments.evaluation import Predictor
from ctpt.experiments.trainers.base import Trainer
from ctpt.methods.settings import Settings
from ctpt.model.learned import LearnedPrompt
from ctpt.model.weights import backbone_name

_ARGUMENTS = {
    "PROMPT": "prompt",
    "LAMBDA": "lam",
    "LR": "lr",
    "AUGMIX": "augmix",
    "STEPS": "steps",
    "VIEWS": "views",
    "KEEP": "keep",
}


class ClassifyingTrainer(Trainer):
    """A subclass names its `method`. `OPTIM` plays no part."""

    method: str

    def build_model(self) -> None:
        if self.cfg.RESUME not in ("", self.cfg.OUTPUT_DIR):
            raise InputError("To resume a per-image method, give its folder as --output-dir.")
        self._checkpoint = self.options.CHECKPOINT or self.cfg.MODEL.INIT_WEIGHTS
        self._build(self._checkpoint)

    def load_model(self, directory: str, epoch: int | None = None) -> None:
        """Start from the CoOp or CoCoOp prompt in `directory`, if one is given."""
        if source := directory or (epoch is not None and self._checkpoint):
            self._build(source, epoch)
        elif epoch is not None:
            raise InputError("--load-epoch needs a --model-dir to load from.")

    def _build(self, checkpoint: str, epoch: int | None = None) -> None:
        position, learned = self.cfg.TRAINER.COOP.CLASS_TOKEN_POSITION, None
        if checkpoint:
            learned = LearnedPrompt.read(checkpoint, epoch, position, self.options.META_INPUT)
        given = {name: self.options[key] for key, name in _ARGUMENTS.items()}
        given = {name: value for name, value in given.items() if value is not None}
        settings = Settings.resolve(
            self.options.METHOD or self.method, seed=self.cfg.SEED, dataset=self.data.name, **given
        )
        self.model = Classifier(
            self.classnames,
            self.backbone,
            **asdict(settings),
            checkpoint=learned,
            precision=self.hardware.precision,
            device=self.hardware.device,
            cache=self.options.CACHE or False,
        )

    def predictor(self) -> Predictor:
        return partial(self.model.stream, as_stored=self.data.is_benchmark)

    def method_settings(self) -> dict[str, Any]:
        weights = {"backbone": backbone_name(self.backbone), "weights": self.model.weights}
        learned = self.model.learned.describe() if self.model.learned else {}
        return weights | asdict(self.model.settings) | learned
