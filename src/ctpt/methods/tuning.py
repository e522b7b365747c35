"""The test-time step: from view features to each image's own class features."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from ctpt.errors import InputError
from ctpt.methods.evidence import Evidence
from ctpt.methods.method import Method, Tunable, checked
from ctpt.methods.passes import Forward, Terms, new_pass
from ctpt.methods.settings import Settings
from ctpt.model.classes import ClassEncoder


class AdamW:
    """`torch.optim.AdamW` with its defaults. That class takes a second to import dynamo."""

    def __init__(self, parameters: Tensor, lr: float) -> None:
        self._parameters, self._lr = parameters, lr
        self._moments = [torch.zeros_like(parameters)], [torch.zeros_like(parameters)]
        self._steps = [torch.zeros((), device="cpu")]

    def step(self, gradient: Tensor) -> None:
        defaults: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.01}
        state = (*self._moments, list[Tensor](), self._steps)
        adamw(
            [self._parameters],
            [gradient],
            *state,
            amsgrad=False,
            maximize=False,
            lr=self._lr,
            **defaults,
        )


class PromptTuner:
    """Tunes one prompt for a batch of images, each with parameters and an optimiser of its own.

    `first_pass` serves the first step, which starts from the same parameters for every image.
    """

    def __init__(
        self,
        encoder: ClassEncoder,
        logit_scale: float,
        method: Method,
        settings: Settings,
        first_pass: Forward,
    ) -> None:
        self.encoder, self.logit_scale = encoder, logit_scale
        self.method, self.settings = method, settings
        self._reads_views = method.tunes == "each"
        self._conditional = encoder.prompt.meta_net is not None
        self.first_pass = first_pass

    def initial_features(self, meta_input: Tensor) -> Tensor:
        """[1, C, D], or [B, C, D] if a meta-net reads the image features [B, D]."""
        if self._conditional:
            return self.encoder(self.encoder.start(meta_input))
        return self.encoder.initial_features

    def tuned_features(self, views: Tensor, meta_input: Tensor) -> Tensor:
        """View features [B, V, D] -> [B, C, D]."""
        if not self.settings.steps:
            return self.initial_features(meta_input)
        tunable = self._tunable(meta_input) if self._conditional else self._shared_tunable
        return tunable.class_features(self.tune(views, tunable))

    def tune(self, views: Tensor, tunable: Tunable) -> Tensor:
        """View features [B, V, D] -> each image's tuned parameters [B, ...]."""
        count = len(views)
        parameters = tunable.start.expand(count, *tunable.start.shape[1:]).clone()
        optimiser = AdamW(parameters, self.settings.lr)
        for step in range(self.settings.steps):
            features, gradient = (new_pass if step else self.first_pass)(tunable, parameters)
            if step == 0:
                evidence = self._chosen_views(views, features.detach())
            with torch.enable_grad():
                terms = self._terms(replace(evidence, classes_by_prompt=features[None]))
            optimiser.step(gradient(terms))
        return parameters

    @cached_property
    def _shared_tunable(self) -> Tunable:
        return self._tunable(None)

    def _tunable(self, meta_input: Tensor | None) -> Tunable:
        context = Tunable(self.encoder.start(meta_input), self.encoder)
        return self.method.tunable(context) if self.method.tunable else context

    def _chosen_views(self, views: Tensor, classes: Tensor) -> Evidence:
        keep, options = self.settings.keep, self.settings.options
        evidence = Evidence(views, classes[None], classes[None], self.logit_scale, keep, options)
        if not self._reads_views:
            return evidence
        chosen = checked(self.method.select(evidence), [len(views), None], "choice of views")
        return replace(evidence, views=views.take_along_dim(chosen[..., None], dim=1))

    def _terms(self, evidence: Evidence) -> Terms:
        shape, terms = [len(evidence.views)], []
        if self._reads_views:
            terms.append((1.0, checked(self.method.loss(evidence), shape, "loss")))
        if regulariser := self.method.regulariser:
            term = regulariser(evidence.classes)
            each = checked(term, shape, "regulariser") if term.ndim else term.expand(shape)
            terms.append((self.settings.lam, each))
        if not any(term.requires_grad for _, term in terms):
            raise InputError(f"The loss of {self.settings.method} does not depend on the prompt.")
        return terms
