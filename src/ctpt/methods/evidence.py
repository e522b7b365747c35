"""What a method's loss, choice of views and read-out are given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from torch import Tensor

from ctpt.model.classes import similarities


@dataclass(frozen=True, eq=False)
class Evidence:
    """The features of B images with V views each, and of C classes under P prompts, in fp32.

    View 0 is the centre crop. Class features have 1 in the place of B if all images share them.
    """

    views: Tensor  # [B, V, D], unit
    classes_by_prompt: Tensor  # [P, B, C, D], unit, as tuned so far
    initial_classes_by_prompt: Tensor  # the same before tuning
    scale: float  # from a cosine to a logit
    keep: float = 0.1  # the share of views that count as confident
    options: Mapping[str, Any] = field(default_factory=dict)  # the method's own
    state: dict[str, Tensor] = field(default_factory=dict)  # lasts for one stream or one set
    twins: Tensor | None = None  # [C], for each class the first one with the same sentence

    @cached_property
    def classes(self) -> Tensor:
        """[B, C, D]. The mean over an ensemble's prompts gives the mean of their logits."""
        return _mean(self.classes_by_prompt)

    @cached_property
    def initial_classes(self) -> Tensor:
        return _mean(self.initial_classes_by_prompt)

    @cached_property
    def tuned(self) -> Tensor:
        """Logits [B, V, C]."""
        return self.logits(self.views)

    @cached_property
    def untuned(self) -> Tensor:
        """Logits [B, V, C] before tuning."""
        return self.logits(self.views, self.initial_classes)

    @property
    def similarity(self) -> Tensor:
        """[B], the mean cosine between two classes before tuning."""
        features = self.initial_classes_by_prompt
        count = features.shape[-2]
        cosines = (features.sum(-2).square().sum(-1) - count) / (count * (count - 1))
        return cosines.mean(0).expand(len(self.views))

    def logits(self, features: Tensor, classes: Tensor | None = None) -> Tensor:
        """Any unit features [B, K, D] -> [B, K, C], under the tuned classes or those given."""
        logits = similarities(self.scale * features, self.classes if classes is None else classes)
        # Classes with one sentence share one logit, so that rounding cannot break their tie.
        return logits if self.twins is None else logits.index_select(-1, self.twins)


def _mean(by_prompt: Tensor) -> Tensor:
    return by_prompt[0] if len(by_prompt) == 1 else by_prompt.mean(0)
