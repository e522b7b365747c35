"""A method bound to a backbone and to prompts: view features in, log-probabilities out."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt.errors import InputError
from ctpt.methods.evidence import Evidence
from ctpt.methods.losses import atfd
from ctpt.methods.method import checked
from ctpt.methods.passes import Forward, KeptPass, RememberedPass, new_pass
from ctpt.methods.registry import find_method
from ctpt.methods.settings import Settings
from ctpt.methods.templates import ENSEMBLES, templates_of
from ctpt.methods.tuning import PromptTuner
from ctpt.model.backbone import Backbone
from ctpt.model.classes import ClassEncoder
from ctpt.model.overflow import check_finite, on_its_own, redo_overflows
from ctpt.model.pooled import PooledEncoder, pooled_prompt
from ctpt.model.prompts import Prompt, build_prompt
from ctpt.model.transfer import upload

_LOGITS_AT_ONCE = 1 << 24

type State = dict[str, Tensor]


class Answers(NamedTuple):
    log_probs: Tensor  # [B, C]
    atfd: Tensor  # [B], of the class features that gave each answer

    def cpu(self) -> Answers:
        return Answers(self.log_probs.cpu(), self.atfd.cpu())


class Predictor:
    def __init__(
        self,
        backbone: Backbone,
        prompts: Sequence[Prompt],
        settings: Settings,
        cache: Path | None = None,
    ) -> None:
        self._cache = cache
        self.backbone, self.settings, self._prompts = backbone, settings, prompts
        _, self.method = find_method(settings.method)
        conditional = prompts[0].meta_net is not None
        self.per_image = conditional or (self.method.tunes == "each" and settings.steps > 0)
        if conditional and self.method.scope != "image" and self.method.tunes != "each":
            raise InputError(f"{settings.method} needs one prompt for all images, unlike CoCoOp's.")
        self._lock = threading.Lock()  # threads would share the kept graph
        self._tuners = {backbone: self._build_tuners(backbone)}

        encoders = [tuner.encoder for tuner in self._tuners[backbone]]
        sizes = sum(e.graph_bytes for e in encoders), max(e.tokens for e in encoders)
        self._contexts_per_pass = backbone.hardware.contexts_per_pass(*sizes)
        first: dict[object, int] = {}
        self.twins = [first.setdefault(words, i) for i, words in enumerate(prompts[0].by_class())]
        repeats = len(first) < len(self.twins)
        self._twins = torch.tensor(self.twins, device=backbone.hardware.device) if repeats else None

    def answer(self, features: Tensor, state: State, recall: bool = False) -> Answers:
        """For view features [B, V, D]. A meta-net reads view 0 at the length that it has here.

        `state` is that of the stream or the set that these images belong to. With `recall`, they
        are new ones that it should answer. The answers stay on the device.
        """
        readout = self.method.recall if recall else self.method.readout
        scope = "image" if recall else self.method.scope
        with self._lock, self.backbone.hardware.isolated():
            if scope == "image":
                parts = features.tensor_split(self._passes(features))  # even ones share a graph
            else:
                parts = features.split(self.method.batch if scope == "stream" else len(features))
            shared = recall or scope != "image"
            found = [self._answer(part, readout, state if shared else {}) for part in parts]
            answers = Answers(*(torch.cat(column) for column in zip(*found, strict=True)))
        check_finite(answers.log_probs, f"An answer of {self.settings.method}")
        return answers

    def expect(self, images: int) -> None:
        with self._lock:
            for tuner in self._tuners[self.backbone]:
                if isinstance(tuner.first_pass, RememberedPass):
                    tuner.first_pass.expect(images, len(self._prompts))

    def class_features(self, features: Tensor | None = None) -> Tensor:
        """[P, B, C, D] after tuning on view features [B, V, D], or [P, 1, C, D] if shared."""
        if not self.per_image:
            return self._shared_classes[0]
        assert features is not None
        parts = features.tensor_split(self._passes(features))
        return torch.cat([self._classes(part, tuned=True) for part in parts], dim=1)

    def _answer(
        self, features: Tensor, readout: Callable[[Evidence], Tensor] | None, state: State
    ) -> Answers:
        features = upload(features, self.backbone.hardware.device)
        tuned = self.class_features(features)
        dispersion = atfd(tuned).mean(0) if self.per_image else self._shared_classes[1]
        # A read-out may keep class features in its state, and change them in place.
        tuned = initial = tuned.clone() if readout else tuned
        if readout and self.settings.steps:
            initial = self._initial_classes(features).clone()
        fixed = (self.backbone.logit_scale, self.settings.keep, self.settings.options)
        evidence = Evidence(
            F.normalize(features, dim=-1), tuned, initial, *fixed, state, self._twins
        )
        logits = readout(evidence) if readout else evidence.logits(evidence.views[:, :1])[:, 0]
        checked(logits, [len(features), len(self.twins)], "read-out")
        return Answers(logits.float().log_softmax(-1), dispersion.expand(len(features)))

    def _passes(self, features: Tensor) -> int:
        fit = max(
            1, _LOGITS_AT_ONCE // (features.shape[1] * max(features.shape[1], len(self.twins)))
        )
        return math.ceil(
            len(features) / min(fit, self._contexts_per_pass if self.per_image else 256)
        )

    @cached_property
    def _shared_classes(self) -> tuple[Tensor, Tensor]:
        """With their dispersion."""
        classes = self._for_all_images(tuned=True)
        return classes, atfd(classes).mean(0)

    def _initial_classes(self, features: Tensor) -> Tensor:
        if self._prompts[0].meta_net is None:
            return self._shared_initial_classes
        return self._classes(features, tuned=False)

    @cached_property
    def _shared_initial_classes(self) -> Tensor:
        return self._for_all_images(tuned=False)

    def _for_all_images(self, tuned: bool) -> Tensor:
        return on_its_own(lambda: self._classes(torch.zeros(1, 1, self.backbone.dimension), tuned))

    def _classes(self, features: Tensor, tuned: bool) -> Tensor:
        def compute(backbone: Backbone, part: slice) -> Tensor:
            if backbone not in self._tuners:
                self._tuners[backbone] = self._build_tuners(backbone)
            given = features[part].to(backbone.hardware.device)
            views, centres = F.normalize(given, dim=-1), given[:, 0]
            by_prompt = [
                tuner.tuned_features(views, centres) if tuned else tuner.initial_features(centres)
                for tuner in self._tuners[backbone]
            ]
            return torch.stack(by_prompt, dim=1)

        return redo_overflows(self.backbone, compute, "A class feature").transpose(0, 1)

    def _build_tuners(self, backbone: Backbone) -> list[PromptTuner]:
        with backbone.hardware.isolated():
            kind = PooledEncoder if self._prompts[0].counts else ClassEncoder
            encoders = [kind(backbone, prompt) for prompt in self._prompts]
        total = sum(encoder.graph_bytes for encoder in encoders)
        keep_graphs = len(encoders) == 1 or total <= backbone.hardware.graph_bytes()
        shared = (backbone.logit_scale, self.method, self.settings)
        return [
            PromptTuner(x, *shared, self._first_pass(backbone, x, keep_graphs)) for x in encoders
        ]

    def _first_pass(self, backbone: Backbone, encoder: ClassEncoder, keep_graph: bool) -> Forward:
        if self.method.tunes != "each" or encoder.prompt.meta_net is not None:
            return new_pass
        forward = KeptPass() if keep_graph else new_pass
        # To compare gradients, the host would have to wait for a GPU.
        if self.method.tunable or backbone.hardware.device.type != "cpu":
            return forward
        return RememberedPass(backbone, encoder, forward, self._cache)


def written_prompts(backbone: Backbone, classes: Sequence[str], settings: Settings) -> list[Prompt]:
    """A prompt for each text. A named ensemble or descriptions pool all that is given into one."""
    given, tokenizer = settings.prompt, backbone.tokenizer
    texts = [text for entry in given if isinstance(entry, str) for text in templates_of(entry)]
    descriptions = [entry for entry in given if not isinstance(entry, str)]
    if descriptions or any(entry in ENSEMBLES for entry in given):
        named = [
            ("A prompt of descriptions", pooled_prompt(tokenizer, [*texts, *descriptions], classes))
        ]
    else:
        named = [(f"The prompt {x!r}", build_prompt(tokenizer, x, classes)) for x in texts]
    tunes_words = settings.steps and find_method(settings.method)[1].tunable is None
    for name, prompt in named:
        if tunes_words and not prompt.context_tokens:
            raise InputError(f"{name} has no words to tune. Add some, or use zeroshot or tps.")
    return [prompt for _, prompt in named]
