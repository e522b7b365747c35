"""The base of trainers that are a `Classifier` over a data set."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

from ctpt.classifier import Classifier
from ctpt.errors import ImageError, InputError
from ctpt.experiments.code_digest import code_digest
from ctpt.experiments.evaluation import Answerer
from ctpt.experiments.identity import Settings, with_hashed_descriptions
from ctpt.experiments.options import given_options
from ctpt.experiments.trainers.base import Trainer
from ctpt.methods.registry import BUILT_IN, METHODS, find_method, resolve
from ctpt.model.learned import LearnedPrompt
from ctpt.prediction import Prediction


class ClassifyingTrainer(Trainer):
    """A subclass names its `method`. `OPTIM` plays no part."""

    method: str

    def build_model(self) -> None:
        if self.cfg.RESUME not in ("", self.cfg.OUTPUT_DIR):
            raise InputError("To resume this method, give its folder as --output-dir.")
        name = self.options.METHOD or self.method
        self._settings = resolve(name, self.data.name, self.cfg.SEED, **given_options(self.options))
        self.load_model("")

    def load_model(self, directory: str, epoch: int | None = None) -> None:
        """Start from the learned prompt in `directory`, or from the configured one."""
        source = directory or self.options.CHECKPOINT or self.cfg.MODEL.INIT_WEIGHTS
        if epoch is not None and not source:
            raise InputError("--load-epoch needs a --model-dir to load from.")
        if source:
            position = self.cfg.TRAINER.COOP.CLASS_TOKEN_POSITION
            self.learned = LearnedPrompt.read(source, epoch, position, self.options.META_INPUT)
            vars(self).pop("model", None)

    @cached_property
    def model(self) -> Classifier:
        settings, cache = self._settings.describe(), self.options.CACHE or False
        if find_method(self._settings.method)[1].scope != "image":
            cache = cache or self.folder.features_path  # so that the encoding resumes
        if self.learned and self.options.PROMPT is None:
            del settings["prompt"]
        return Classifier(
            self.classnames, self.backbone, checkpoint=self.learned, cache=cache, **settings
        )

    def answerer(self) -> Answerer:
        classifier, as_stored = self.model, self.data.is_benchmark
        if classifier.scope == "image":
            return Answerer(partial(classifier.stream, as_stored=as_stored))

        def predict(paths: list[str]) -> Iterator[Prediction | ImageError]:
            return classifier.answer(classifier.encoder.encode_on_all_ranks(paths, as_stored))

        return Answerer(predict, order_seed=self.seed)

    def notes_for_reports(self) -> dict[str, Any]:
        """A report cannot look up the defaults of a user's method, which it does not import."""
        name = self._settings.method
        if set(name.split("+")) <= BUILT_IN:
            return {}
        defaults = resolve(name, self.data.name).describe()
        return {"defaults": with_hashed_descriptions(defaults)}

    def method_settings(self) -> Settings:
        settings = self.model.settings.describe()
        if own := [METHODS[name] for name in settings["method"].split("+") if name not in BUILT_IN]:
            # The defaults are left out, as the settings hold the values that were used.
            parts = (
                "regulariser",
                "readout",
                "loss",
                "select",
                "tunable",
                "tunes",
                "scope",
                "batch",
            )
            settings["code"] = code_digest([getattr(x, part) for x in own for part in parts])
        return settings | (self.learned.describe() if self.learned else {})
