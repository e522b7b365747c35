"""The test-time step: from view features to each image's own class features."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from ctpt.methods.evidence import Evidence
from ctpt.methods.method import Method, Tunable, checked
from ctpt.methods.settings import Settings
from ctpt.model.backbone import Backbone
from ctpt.model.classes import ClassEncoder
from ctpt.model.jacobian import Jacobian, repays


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

    The first text pass does not depend on the image. If `keep_graph` allows, its graph is kept,
    and a step then costs one backward and one forward pass.
    """

    def __init__(
        self,
        encoder: ClassEncoder,
        logit_scale: float,
        method: Method,
        settings: Settings,
        keep_graph: bool,
    ) -> None:
        self.encoder, self.logit_scale = encoder, logit_scale
        self.method, self.settings = method, settings
        self._reads_views = method.tunes == "each"
        self._conditional = encoder.prompt.meta_net is not None
        self._keep_graph = keep_graph and self._reads_views and not self._conditional
        self._first_pass: tuple[Tensor, Tensor] | None = None
        self._jacobian: Jacobian | None = None

    def expect(self, images: int, backbone: Backbone, prompts: int) -> None:
        """Prepare for that many images, where that makes their first step cheaper."""
        tunes_words = self._keep_graph and self.settings.steps and self.method.tunable is None
        if tunes_words and not self._jacobian and repays(backbone, self.encoder, images, prompts):
            self._first_pass = None
            self._jacobian = Jacobian(backbone, self.encoder)

    def initial_features(self, meta_input: Tensor) -> Tensor:
        """[1, C, D], or [B, C, D] if a meta-net reads the image features [B, D]."""
        if self._conditional:
            return self.encoder(self.encoder.start(meta_input))
        return self._initial_features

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
            kept = self._keep_graph and step == 0
            leaf, features = (self._kept_pass if kept else _forward)(tunable, parameters)
            if step == 0:
                evidence = self._chosen_views(views, features[:count].detach())
            with torch.enable_grad():
                # Sum, not mean: a mean shrinks each gradient towards Adam's eps.
                loss = self._loss(replace(evidence, classes_by_prompt=features[None, :count])).sum()
            optimiser.step(torch.autograd.grad(loss, leaf, retain_graph=kept)[0][:count])
        return parameters

    @cached_property
    def _initial_features(self) -> Tensor:
        return self.encoder(self.encoder.start())

    @cached_property
    def _shared_tunable(self) -> Tunable:
        return self._tunable(None)

    def _tunable(self, meta_input: Tensor | None) -> Tunable:
        context = Tunable(self.encoder.start(meta_input), self.encoder)
        return self.method.tunable(context) if self.method.tunable else context

    def _kept_pass(self, tunable: Tunable, start: Tensor) -> tuple[Tensor, Tensor]:
        """It also serves a batch that is somewhat smaller."""
        if self._jacobian:
            return _forward(tunable._replace(class_features=self._jacobian), start)
        if not (self._first_pass and len(start) <= len(self._first_pass[0]) <= 2 * len(start)):
            self._first_pass = None  # free the old graph before building the new one
            self._first_pass = _forward(tunable, start)
        return self._first_pass

    def _chosen_views(self, views: Tensor, classes: Tensor) -> Evidence:
        keep, options = self.settings.keep, self.settings.options
        evidence = Evidence(views, classes[None], classes[None], self.logit_scale, keep, options)
        if not self._reads_views:
            return evidence
        chosen = checked(self.method.select(evidence), [len(views), None], "choice of views")
        return replace(evidence, views=views.take_along_dim(chosen[..., None], dim=1))

    def _loss(self, evidence: Evidence) -> Tensor:
        shape, terms = [len(evidence.views)], []
        if self._reads_views:
            terms.append(checked(self.method.loss(evidence), shape, "loss"))
        if regulariser := self.method.regulariser:
            term = regulariser(evidence.classes)
            terms.append(
                self.settings.lam * (checked(term, shape, "regulariser") if term.ndim else term)
            )
        return sum(terms[1:], terms[0])


def _forward(tunable: Tunable, parameters: Tensor) -> tuple[Tensor, Tensor]:
    leaf = parameters.clone().requires_grad_()
    with torch.enable_grad():
        return leaf, tunable.class_features(leaf)
