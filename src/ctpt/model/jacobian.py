"""The derivative of the class features at the initial context, as a matrix.

Every image takes its first step from that context. With the matrix, the step's backward pass
through the text encoder becomes one product, which gives the same gradient.
"""

from dataclasses import replace

import torch
from torch import Tensor

from ctpt.model.backbone import Backbone
from ctpt.model.classes import ClassEncoder
from ctpt.model.kernels.text import TextEncoder
from ctpt.model.prompts import Prompt
from ctpt.progress import progress

_CLASSES_AT_ONCE = 100
_LONGEST_CONTEXT = 8  # The matrix grows with the context, until reading it costs a backward pass.


class Jacobian:
    def __init__(self, backbone: Backbone, encoder: ClassEncoder) -> None:
        assert isinstance(backbone.text, TextEncoder)
        # The features lie in the range of the projection, which for a ResNet is half of all.
        self._basis = backbone.text.feature_basis()  # [R, D]
        start = encoder.initial_context
        count, rank = len(encoder.prompt.sentences), len(self._basis)
        self._matrix = start.new_empty(count, rank, *start.shape)  # [C, R, M, W]
        firsts = range(0, count, _CLASSES_AT_ONCE)
        with progress(title="Differentiating", total=len(firsts) * rank, unit="pass") as bar:
            for part in (slice(first, first + _CLASSES_AT_ONCE) for first in firsts):
                own = ClassEncoder(backbone, _class_specific(encoder, part))
                with torch.enable_grad():
                    features = own(leaf := own.start().requires_grad_())
                for row, direction in enumerate(self._basis):
                    each = direction.expand_as(features)
                    (gradient,) = torch.autograd.grad(features, leaf, each, retain_graph=True)
                    self._matrix[part, row] = gradient.view(-1, *start.shape)
                    bar.update()

    def backward(self, gradient: Tensor) -> Tensor:
        """A gradient at the class features [B, C, D] -> that at the context [B, M, W]."""
        # Summed class by class and then over the classes, which rounds less than one long sum.
        by_class = (gradient @ self._basis.T).transpose(0, 1) @ self._matrix.flatten(2)
        return by_class.sum(0).unflatten(1, self._matrix.shape[2:])


def repays(backbone: Backbone, encoder: ClassEncoder, images: int, prompts: int) -> bool:
    """Whether that many images save twice what the matrix costs, and that many matrices fit."""
    text, hardware, prompt = backbone.text, backbone.hardware, encoder.prompt
    exact_cpu = hardware.device.type == "cpu" and hardware.precision == "fp32"
    length, width = encoder.initial_context.shape
    plain = not prompt.counts and prompt.meta_net is None and length <= _LONGEST_CONTEXT
    if not (exact_cpu and plain and isinstance(text, TextEncoder)):
        return False
    classes, rank = len(prompt.sentences), min(width, backbone.dimension)
    passes = rank * (1 + classes * length / encoder.tokens)  # as no class can share the context
    size = 4 * classes * rank * length * width
    return images >= 2 * passes and prompts * size <= hardware.graph_bytes()


def _class_specific(encoder: ClassEncoder, classes: slice) -> Prompt:
    """Each class reads a copy of its own, so that one backward pass keeps their gradients apart."""
    start, sentences = encoder.initial_context, encoder.prompt.sentences[classes]
    apart = [
        tuple(entry - place * len(start) if entry < 0 else entry for entry in sentence)
        for place, sentence in enumerate(sentences)
    ]
    return replace(encoder.prompt, sentences=apart, context=start.repeat(len(apart), 1))
