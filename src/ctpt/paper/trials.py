"""One loaded model that tries many prompts and methods on the same view features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from ctpt.classifier import Classifier, _raising
from ctpt.errors import InputError
from ctpt.methods.predictor import Pipeline
from ctpt.methods.settings import Settings
from ctpt.model.prompts import Prompt, build_prompt

_VALUES_AT_ONCE = 1 << 26  # of view features in memory: 256 MB


@dataclass(frozen=True)
class Trial:
    """One way to answer. A `lam` of `None` is the method's value for the data set."""

    method: str
    prompt: str
    lam: float | None = None


class Lab(Classifier):
    """Encodes images as a `Classifier` with these arguments does, and answers by any trial."""

    def __init__(self, classes: Sequence[str], dataset: str = "", **arguments: Any) -> None:
        augmix = Settings.resolve(dataset=dataset).augmix
        super().__init__(classes, augmix=augmix, **arguments)
        self._dataset = dataset
        self._built: dict[str, Prompt] = {}

    def settings_of(self, trial: Trial) -> Settings:
        """The trial's settings, checked against these classes."""
        settings = Settings.resolve(
            trial.method, trial.prompt, trial.lam, views=self.settings.views, dataset=self._dataset
        )
        if trial.prompt not in self._built:
            self._built[trial.prompt] = build_prompt(trial.prompt, self.classes)
        if settings.steps and not self._built[trial.prompt].context_tokens:
            raise InputError(f"The prompt {trial.prompt!r} has no words to tune.")
        return settings

    def chunks(self, paths: Sequence[str], as_stored: bool) -> Iterator[Tensor]:
        """View features [B, V, D], in as few parts as memory allows."""
        size = max(1, _VALUES_AT_ONCE // (self.settings.views * self._pipeline.clip.dimension))
        for start in range(0, len(paths), size):
            part, features = paths[start : start + size], []
            with tqdm(None, "Encoding", len(paths), False, initial=start, unit="image") as bar:
                for batch in self._batches(part, as_stored):
                    features += self._finite(lambda run, x: [run.encode(x)], _raising(batch))
                    bar.update(len(batch))
            yield torch.cat(features)

    def answer(self, trial: Trial, views: Tensor) -> list[Tensor]:
        """Log-probabilities [B, C] and ATFD [B], for view features [B, V, D]."""
        return self._finite(lambda run, x: self._variant(run, trial).answer(x), views)

    def class_features(self, trial: Trial, views: Tensor | None = None) -> Tensor:
        """[C, D]. A trial that tunes needs one image's view features [1, V, D]."""
        views = torch.zeros(1, 1, self._pipeline.clip.dimension) if views is None else views
        return self._finite(partial(self._class_features, trial), views)[0][0]

    def _class_features(self, trial: Trial, run: Pipeline, views: Tensor) -> list[Tensor]:
        tuner = self._variant(run, trial).tuners[0]
        return [tuner.class_features(views.to(run.clip.hardware.device))]

    def _variant(self, run: Pipeline, trial: Trial) -> Pipeline:
        settings = self.settings_of(trial)
        return Pipeline(run.clip, [self._built[trial.prompt]], settings, None)
