"""What a `Classifier` runs: encoder -> method -> the class "other" -> calibrator."""

import copy
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from operator import length_hint
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ctpt.calibration.calibrator import Calibrator
from ctpt.errors import ImageError, InputError
from ctpt.images.decode import Images, as_sources
from ctpt.images.encoder import Encoder, map_readable
from ctpt.images.loader import ReadAhead, may_be_live
from ctpt.methods.other import OTHER, OtherClass, with_other
from ctpt.methods.predictor import Answers, Predictor, State, written_prompts
from ctpt.methods.settings import Settings
from ctpt.model.backbone import Backbone
from ctpt.model.learned import LearnedPrompt
from ctpt.model.prompts import Prompt
from ctpt.names import reading
from ctpt.prediction import Prediction, from_log_probs


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that a classifier is, besides its backbone. It is what `save` keeps."""

    classes: list[str]  # without "other"
    settings: Settings
    learned: LearnedPrompt | None = None
    other: bool = False
    state: State | None = None  # that `adapt` has learned
    calibrator: Calibrator | None = None

    def __post_init__(self) -> None:
        if self.other and OTHER in map(reading, self.classes):
            raise InputError(f"The class {OTHER!r} is added for you. Leave it out of the classes.")

    @property
    def names(self) -> list[str]:
        return [*self.classes, OTHER] if self.other else list(self.classes)


class Pipeline:
    def __init__(self, backbone: Backbone, recipe: Recipe, cache: Path | None) -> None:
        self.backbone, self.recipe, self.cache = backbone, recipe, cache
        settings = recipe.settings
        for_images, prompts = _prompts(backbone, recipe)
        self.raw_centre = bool(recipe.learned and recipe.learned.raw_meta_input)
        views = (settings.views, settings.augmix, settings.seed)
        self.encoder = Encoder(for_images, *views, cache, self.raw_centre)
        self.predictor = Predictor(backbone, prompts, settings, cache)
        _check_distinct(recipe.classes, self.predictor.twins, backbone)
        if recipe.state is not None:  # which may come from a file
            state = {key: x.to(backbone.hardware.device) for key, x in recipe.state.items()}
            self.recipe = replace(recipe, state=state)
        self._other = OtherClass(backbone, recipe.classes) if recipe.other else None

    @property
    def scope(self) -> str:
        return self.predictor.method.scope if self.recipe.state is None else "image"

    @cached_property
    def in_fp32(self) -> Pipeline:
        return Pipeline(self.backbone.in_fp32, self.recipe, self.cache)

    def having(self, **learned: Any) -> Pipeline:
        """With another `state` or `calibrator`. All else is shared."""
        other = copy.copy(self)
        other.recipe = replace(self.recipe, **learned)
        vars(other).pop("in_fp32", None)
        return other

    def stream(self, images: Images, as_stored: bool) -> Iterator[Prediction | ImageError]:
        sources = ReadAhead(images) if self.scope == "set" else as_sources(images)
        if self.scope != "image":
            encoded = chain.from_iterable(self.encoder.batches(sources, as_stored))
            return self.stream_encoded(encoded, may_be_live(sources))
        if self.cache:  # Only then is the text most of the work, and worth memory to speed up.
            self.predictor.expect(length_hint(sources))
        what = f"An answer of {self.recipe.settings.method}"
        batches = self.encoder.batches(sources, as_stored, self._as_rows, what)
        return chain.from_iterable(map_readable(self._from_rows, batch) for batch in batches)

    def stream_encoded(
        self, encoded: Iterable[Tensor | ImageError], live: bool
    ) -> Iterator[Prediction | ImageError]:
        state: State = {}

        def predict(features: list[Tensor]) -> list[Prediction]:
            return from_log_probs(self.recipe.names, *self.answer(torch.stack(features), state))

        method = self.predictor.method
        size = math.inf if self.scope == "set" else 1 if live and method.causal else method.batch
        for group in _grouped(encoded, size):
            yield from map_readable(predict, group)

    def answer(self, features: Tensor, state: State) -> Answers:
        """For view features [B, V, D] of the stream or the set that `state` belongs to."""
        return self._calibrated(self._on_device(features, state).cpu())

    def _on_device(self, features: Tensor, state: State) -> Answers:
        margins = self._other.margins(features[:, 0]) if self._other else None
        if self.recipe.state is not None:
            log_probs, atfd = self.predictor.answer(features, self.recipe.state, recall=True)
        elif margins is not None and self.scope == "set":
            log_probs, atfd = self._without_outsiders(features, margins.cpu() >= 0, state)
        else:
            log_probs, atfd = self.predictor.answer(features, state)
        return Answers(log_probs if margins is None else with_other(log_probs, margins), atfd)

    def _calibrated(self, answers: Answers) -> Answers:
        calibrator = self.recipe.calibrator
        return Answers(calibrator(answers.log_probs), answers.atfd) if calibrator else answers

    def _without_outsiders(self, features: Tensor, inside: Tensor, state: State) -> Answers:
        """A set method would take the outsiders for members of the user's classes."""
        if inside.all() or not inside.any() or self.predictor.method.recall is None:
            return self.predictor.answer(features, state)
        members = self.predictor.answer(features[inside], state)
        outsiders = self.predictor.answer(features[~inside], state, recall=True)
        places = (~inside).int().argsort(stable=True).argsort()
        return Answers(*(torch.cat(pair)[places] for pair in zip(members, outsiders, strict=True)))

    def _as_rows(self, features: Tensor, retry: bool) -> Tensor:
        """[B, C + 1]: each image's log-probabilities and dispersion, to come back in one copy."""
        return torch.column_stack((self.in_fp32 if retry else self)._on_device(features, {}))

    def _from_rows(self, rows: list[Tensor]) -> list[Prediction]:
        table = torch.stack(rows)
        answers = self._calibrated(Answers(table[:, :-1], table[:, -1]))
        return from_log_probs(self.recipe.names, *answers)


def _prompts(backbone: Backbone, recipe: Recipe) -> tuple[Backbone, list[Prompt]]:
    """With the backbone for the images, which MaPLe's prompts enter."""
    if recipe.learned is None:
        return backbone, written_prompts(backbone, recipe.classes, recipe.settings)
    checkpoint = recipe.learned.checkpoint
    if checkpoint.method == "MaPLe" and recipe.settings.steps:
        raise InputError(
            f"{checkpoint.path} is a MaPLe checkpoint, which only PromptAlign can tune."
        )
    model = recipe.learned.bind(backbone, recipe.classes)
    model.learner.requires_grad_(False)
    with backbone.hardware.isolated():
        for_images, prompt = model.as_trained()
    return for_images, [prompt]


def _check_distinct(classes: list[str], twins: list[int], backbone: Backbone) -> None:
    """SigLIP's tokenizer drops punctuation, and has one token for every script that it lacks."""
    for name, first in zip(classes, twins, strict=True):
        if name != classes[first] and reading(name) != reading(classes[first]):
            raise InputError(
                f"{backbone.name} reads {classes[first]!r} and {name!r} as one name. "
                "Spell them out in plain English words."
            )


def _grouped(
    items: Iterable[Tensor | ImageError], size: float
) -> Iterator[list[Tensor | ImageError]]:
    """Lists with `size` readable images each, so that the encoder's batches change no answer."""
    group, readable = [], 0
    for item in items:
        group.append(item)
        if isinstance(item, Tensor):
            readable += 1
        if readable == size:
            yield group
            group, readable = [], 0
    yield group
