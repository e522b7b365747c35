"""The test-time step: from view features to each image's own class features."""

from functools import cached_property

import torch
from torch import Tensor

from ctpt.methods.losses import confident_views, marginal_entropy
from ctpt.methods.registry import find_method
from ctpt.methods.settings import Settings
from ctpt.model.kernels.text import ClassEncoder

_PEAK_GRADIENT = 16.0  # of the scaled loss, at the class features: mid-range for fp16 below them


class PromptTuner:
    """Tunes one prompt for a batch of images, each with a context and an optimiser of its own.

    The first text pass does not depend on the image. If `keep_graph` allows, its graph is kept,
    and a step then costs one backward and one forward pass.
    """

    def __init__(
        self, encoder: ClassEncoder, logit_scale: float, settings: Settings, keep_graph: bool
    ) -> None:
        self.encoder = encoder
        self.logit_scale = logit_scale
        self.settings = settings
        _, self.method = find_method(settings.method)
        self.per_image = self.method.tunes == "each" and settings.steps > 0
        self._keep_graph = keep_graph and self.per_image
        self._first_pass: tuple[Tensor, Tensor] | None = None

    def class_features(self, views: Tensor, shift: Tensor | None = None) -> Tensor:
        """View features [B, V, D] -> [B, C, D], or [1, C, D] if all images share them."""
        if self.per_image or shift is not None:
            return self.encoder(self.tune(views, shift))
        return self.shared_features

    def initial_features(self, shift: Tensor | None = None) -> Tensor:
        """The class features before any tuning: [1, C, D], or [B, C, D] with a shift."""
        if shift is None:
            return self._initial_features
        return self.encoder(self.encoder.initial_context + shift[:, None])

    @cached_property
    def shared_features(self) -> Tensor:
        """[1, C, D], of a method that does not tune for each image."""
        if not self.settings.steps:
            return self._initial_features
        return self.encoder(self.tune(torch.empty(1, 0, 0)))  # one context, and no views

    @cached_property
    def _initial_features(self) -> Tensor:
        return self.encoder(self.encoder.initial_context[None])

    def tune(self, views: Tensor, shift: Tensor | None = None) -> Tensor:
        """View features [B, V, D] -> tuned contexts [B, M, W].

        `shift` [B, W] moves each image's starting context, as CoCoOp's meta-net does.
        """
        context = self.encoder.initial_context.repeat(len(views), 1, 1)
        if shift is not None:
            context += shift[:, None]
        optimiser = torch.optim.AdamW([context], self.settings.lr)
        for step in range(self.settings.steps):
            shared = self._keep_graph and step == 0 and shift is None
            leaf, features = self._first(context) if shared else self._forward(context)
            if step == 0 and self.per_image:
                logits = self.logit_scale * views @ features[: len(views)].mT
                kept = confident_views(logits, self.settings.keep)
                views = views.take_along_dim(kept[..., None], dim=1)
            context.grad = self._gradient(views, features, leaf, shared)
            optimiser.step()
        return context

    def _forward(self, context: Tensor) -> tuple[Tensor, Tensor]:
        leaf = context.clone().requires_grad_()
        with torch.enable_grad():
            return leaf, self.encoder(leaf)

    def _first(self, context: Tensor) -> tuple[Tensor, Tensor]:
        """The kept first pass. It also serves a batch that is somewhat smaller."""
        if not (self._first_pass and len(context) <= len(self._first_pass[0]) <= 2 * len(context)):
            self._first_pass = None  # free the old graph before building the new one
            self._first_pass = self._forward(context)
        return self._first_pass

    def _gradient(self, views: Tensor, features: Tensor, leaf: Tensor, retain: bool) -> Tensor:
        with torch.enable_grad():
            loss = self._loss(views, features[: len(views)]).sum()  # a mean would meet Adam's eps
        (outer,) = torch.autograd.grad(loss, features)
        # Adam's first step is nearly the gradient's sign, so no part of it may underflow. Each
        # image gets its own loss scale: a power of two, which changes no digit in fp32.
        peak = outer.abs().amax((1, 2), keepdim=True).clamp(min=1e-30)
        scale = (_PEAK_GRADIENT / peak).log2().floor().exp2()
        (gradient,) = torch.autograd.grad(features, leaf, outer * scale, retain_graph=retain)
        return (gradient / scale)[: len(views)]

    def _loss(self, views: Tensor, features: Tensor) -> Tensor:
        regulariser = self.method.regulariser
        penalty = 0 if regulariser is None else self.settings.lam * regulariser(features)
        fit = marginal_entropy(self.logit_scale * views @ features.mT) if self.per_image else 0
        return torch.as_tensor(fit + penalty)
