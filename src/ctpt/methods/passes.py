"""Ways from a step's parameters to class features, and back to the parameters' gradient."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ctpt.images.cache import GradientStore
from ctpt.methods.method import Tunable
from ctpt.model.backbone import Backbone
from ctpt.model.classes import ClassEncoder
from ctpt.model.jacobian import Jacobian, repays
from ctpt.model.kernels.layers import gradients_in_bf16

_LONGEST_STORED = 16  # context vectors; a class-specific context would take megabytes an image
_FEWEST_MISSES = 32  # Fewer say too little of the run to build a Jacobian for them.

# The terms of a loss, each with its factor. The views' term comes first.
type Terms = Sequence[tuple[float, Tensor]]


class Pass(NamedTuple):
    features: Tensor  # [B, C, D], differentiable
    gradient: Callable[[Terms], Tensor]  # for terms that were computed from `features`


type Forward = Callable[[Tunable, Tensor], Pass]


def new_pass(tunable: Tunable, parameters: Tensor) -> Pass:
    leaf, features = _graph(tunable, parameters)
    return Pass(features, partial(_gradient, leaf, retain_graph=False))


class KeptPass:
    """For parameters that are always the same. One graph serves any batch of about its size."""

    def __init__(self) -> None:
        self._graph: tuple[Tensor, Tensor] | None = None

    def __call__(self, tunable: Tunable, start: Tensor) -> Pass:
        count = len(start)
        if not (self._graph and count <= len(self._graph[0]) <= 2 * count):
            self._graph = None  # free the old graph before building the new one
            self._graph = _graph(tunable, start)
        leaf, features = self._graph
        with torch.enable_grad():
            return Pass(features[:count], lambda terms: _gradient(leaf, terms)[:count])


class RememberedPass:
    """For the prompt's initial context, on a CPU. Each term of the loss goes back on its own.

    A regulariser's gradient is the same for every image, and the views' gradient is the same for
    every regulariser and lambda. Both are found by their values at the class features, so no
    method can get another's. With a cache, a sweep's later rows then need only forward passes.
    """

    def __init__(
        self, backbone: Backbone, encoder: ClassEncoder, forward: Forward, cache: Path | None
    ) -> None:
        self._backbone, self._encoder, self._forward = backbone, encoder, forward
        self._store = None
        if cache and len(encoder.initial_context) <= _LONGEST_STORED:
            precision = backbone.hardware.precision
            self._store = GradientStore.open(cache, backbone.fingerprint, precision, backbone.name)
        self._regulariser: tuple[Tensor, Tensor] | None = None  # its gradient at both ends
        self._jacobian: Jacobian | None = None
        self.expect(0, 1)

    def expect(self, images: int, prompts: int) -> None:
        """That many images will come, which may repay a Jacobian for each of that many prompts."""
        self._expected, self._prompts, self._seen, self._missed = images, prompts, 0, 0

    def __call__(self, tunable: Tunable, start: Tensor) -> Pass:
        features = self._encoder.initial_features.repeat(len(start), 1, 1).requires_grad_()

        def gradient(terms: Terms) -> Tensor:
            total = torch.zeros_like(start)
            backwards = (self._of_views, self._of_regulariser)
            for (factor, term), backward in zip(terms, backwards, strict=False):
                if term.requires_grad:
                    total += factor * backward(tunable, start, _gradient(features, [(1, term)]))
            return total

        return Pass(features, gradient)

    def _of_views(self, tunable: Tunable, start: Tensor, upstream: Tensor) -> Tensor:
        def backward() -> Tensor:
            # Like the random views, this gradient only steers the step.
            with gradients_in_bf16(self._backbone.hardware.precision == "mixed"):
                return self._backward(tunable, start, upstream)

        self._seen += len(start)
        return self._stored(start, upstream, backward, self._count_misses)

    def _count_misses(self, images: int) -> None:
        """Build the Jacobian once it will repay, if the cache goes on missing at this rate."""
        self._missed += images
        if self._jacobian or self._missed < _FEWEST_MISSES:
            return
        to_come = (self._expected - self._seen) * self._missed // self._seen
        if repays(self._backbone, self._encoder, to_come, self._prompts):
            self._forward = new_pass  # which frees a kept graph
            self._jacobian = Jacobian(self._backbone, self._encoder)

    def _of_regulariser(self, tunable: Tunable, start: Tensor, upstream: Tensor) -> Tensor:
        backward = partial(self._backward, tunable, start, upstream)
        if self._regulariser is None:
            self._regulariser = upstream[0], self._stored(start, upstream, backward)[0]
        seen, gradient = self._regulariser
        return gradient.expand_as(start) if (upstream == seen).all() else backward()

    def _backward(self, tunable: Tunable, start: Tensor, upstream: Tensor) -> Tensor:
        """The gradient at the class features [B, C, D] -> that at the context [B, M, W]."""
        if self._jacobian:
            return self._jacobian.backward(upstream)
        features, gradient = self._forward(tunable, start)
        with torch.enable_grad():
            return gradient([(1, features * upstream)])

    def _stored(
        self,
        start: Tensor,
        upstream: Tensor,
        backward: Callable[[], Tensor],
        on_misses: Callable[[int], None] = lambda _: None,
    ) -> Tensor:
        """Before any backward pass, `on_misses` is told how many images have no stored gradient."""
        if not self._store:
            on_misses(len(start))
            return backward()
        digests = [_digest(self._sentences, start[0], row) for row in upstream]
        found = [torch.from_numpy(x) for x in map(self._store.get, digests) if x is not None]
        if len(found) == len(digests):
            return torch.stack(found)
        on_misses(len(digests) - len(found))
        for digest, row in zip(digests, gradient := backward(), strict=True):
            self._store.put(digest, row.numpy())
        return gradient

    @cached_property
    def _sentences(self) -> bytes:
        return repr(self._encoder.prompt.by_class()).encode()


def _digest(sentences: bytes, context: Tensor, upstream: Tensor) -> str:
    digest = hashlib.sha256(sentences)
    for tensor in (context, upstream):
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()


def _graph(tunable: Tunable, parameters: Tensor) -> tuple[Tensor, Tensor]:
    leaf = parameters.clone().requires_grad_()
    with torch.enable_grad():
        return leaf, tunable.class_features(leaf)


def _gradient(leaf: Tensor, terms: Terms, retain_graph: bool = True) -> Tensor:
    with torch.enable_grad():
        # Sum, not mean: a mean shrinks each gradient towards Adam's eps.
        loss = torch.stack([factor * term.sum() for factor, term in terms]).sum()
    return torch.autograd.grad(loss, leaf, retain_graph=retain_graph, materialize_grads=True)[0]
