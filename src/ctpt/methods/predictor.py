"""Planned views -> view features -> log-probabilities, on one device at one precision."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ctpt.images.cache import FeatureStore
from ctpt.images.views import ViewMaker, ViewPlan, render
from ctpt.methods.losses import atfd
from ctpt.methods.readouts import Evidence
from ctpt.methods.registry import find_method
from ctpt.methods.settings import Settings
from ctpt.methods.tuning import PromptTuner
from ctpt.model.clip import Clip
from ctpt.model.kernels.text import ClassEncoder
from ctpt.model.prompts import Prompt


class Answers(NamedTuple):
    log_probs: Tensor  # [B, C]
    atfd: Tensor  # [B], of the class features that gave each answer


class Pipeline:
    """Build and call it inside `Hardware.isolated`. Its results stay on the device."""

    def __init__(
        self,
        clip: Clip,
        prompts: Sequence[Prompt],
        settings: Settings,
        store: FeatureStore | None,
        meta_net: nn.Module | None = None,
        raw_meta_input: bool = False,
    ) -> None:
        self.clip = clip
        self.meta_net = meta_net
        self.raw_meta_input = raw_meta_input
        self.store = store
        self.maker = ViewMaker(clip.resolution, settings.views, settings.augmix, settings.seed)
        self.images_per_pass = max(1, clip.views_per_pass // settings.views)

        encoders = [ClassEncoder(clip.text, prompt) for prompt in prompts]
        fit = clip.hardware.graph_bytes() // sum(encoder.graph_bytes for encoder in encoders)
        useful = clip.hardware.tokens_per_pass() // max(len(encoder.trie) for encoder in encoders)
        keep_graphs = fit > 0 or len(encoders) == 1
        self.tuners = [PromptTuner(e, clip.logit_scale, settings, keep_graphs) for e in encoders]
        self.per_image = self.tuners[0].per_image or meta_net is not None
        self._contexts_per_pass = max(1, min(fit, useful)) if self.per_image else 256
        self._keep, self._readout = settings.keep, find_method(settings.method)[1].readout

        # Classes with one sentence share one logit, so rounding cannot break their tie.
        first: dict[tuple[int, ...], int] = {}
        twins = [first.setdefault(words, i) for i, words in enumerate(prompts[0].sentences)]
        self._twins = torch.tensor(twins, device=clip.hardware.device)

    def encode(self, plans: Sequence[ViewPlan]) -> Tensor:
        """Unit view features [B, V, D], from the store where it has them."""
        if self.store is None:
            return self._encode(plans)
        known = {plan.digest: self.store.get(plan.digest) for plan in plans}
        if missing := [plan for plan in plans if known[plan.digest] is None]:
            for plan, features in zip(missing, self._encode(missing).cpu().numpy(), strict=True):
                self.store.put(plan.digest, features)
                known[plan.digest] = features
        return torch.stack([torch.from_numpy(known[plan.digest]) for plan in plans])

    def _encode(self, plans: Sequence[ViewPlan]) -> Tensor:
        device, at_once = self.clip.hardware.device, self.clip.views_per_pass
        views = render(plans, device, at_once).flatten(0, 1)
        return self.clip.encode_views(views).unflatten(0, (len(plans), -1))

    def predict(self, plans: Sequence[ViewPlan]) -> Answers:
        raw = None
        if self.raw_meta_input:  # view features, stored or not, have lost their length
            centres = torch.stack([plan.centre for plan in plans])
            raw = self.clip.raw_features(centres.to(self.clip.hardware.device))
        return self.answer(self.encode(plans), raw)

    def answer(self, features: Tensor, meta_input: Tensor | None = None) -> Answers:
        """The answers for view features [B, V, D]. A meta-net reads view 0, or `meta_input`."""
        inputs = (features, features[:, 0] if meta_input is None else meta_input)
        passes = math.ceil(len(features) / self._contexts_per_pass)  # even ones share a graph
        chunks = zip(*(x.tensor_split(passes) for x in inputs), strict=True)
        parts = [self._answer(*chunk) for chunk in chunks]
        return Answers(*(torch.cat(field) for field in zip(*parts, strict=True)))

    def _answer(self, views: Tensor, meta_input: Tensor) -> Answers:
        views = views.to(self.clip.hardware.device)
        shift = None if self.meta_net is None else self.meta_net(meta_input.to(views.device))
        if self.per_image:
            tuned = _pool(tuner.class_features(views, shift) for tuner in self.tuners)
        else:
            tuned = self.shared_classes
        if self._readout is None:
            logits = self._logits(views[:, :1], tuned)[:, 0]
        else:
            initial = _pool(tuner.initial_features(shift) for tuner in self.tuners)
            before, after = self._logits(views, initial), self._logits(views, tuned)
            similarity = initial.similarity.expand(len(views))
            logits = self._readout(Evidence(after, before, similarity, self._keep))
        return Answers(logits.log_softmax(-1), tuned.atfd.expand(len(views)))

    @cached_property
    def shared_classes(self) -> "_Classes":
        """The class features of all images, unless `per_image`."""
        return _pool(tuner.shared_features for tuner in self.tuners)

    def _logits(self, views: Tensor, classes: "_Classes") -> Tensor:
        logits = torch.einsum("bvd,bcd->bvc", self.clip.logit_scale * views, classes.features)
        return logits.index_select(-1, self._twins)


class _Classes(NamedTuple):
    """Means over an ensemble's prompts. The mean feature gives the mean of their logits."""

    features: Tensor  # [B, C, D]
    atfd: Tensor  # [B]
    similarity: Tensor  # [B], the mean cosine between two classes


def _pool(each_prompts_features: Iterable[Tensor]) -> _Classes:
    features = torch.stack(list(each_prompts_features))  # [P, B, C, D]
    count = features.shape[-2]
    similarity = (features.sum(-2).square().sum(-1) - count) / (count * (count - 1))
    return _Classes(features.mean(0), atfd(features).mean(0), similarity.mean(0))
