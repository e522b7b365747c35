"""Planned views -> view features -> log-probabilities, on one device at one precision."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ctpt.model.clip import Clip
from ctpt.model.prompts import Prompt
from ctpt.model.text import ClassEncoder
from ctpt.tuning.losses import atfd
from ctpt.tuning.methods import Settings
from ctpt.tuning.step import PromptTuner
from ctpt.views.cache import FeatureStore
from ctpt.views.maker import ViewMaker, ViewPlan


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
        per_image = settings.steps or meta_net is not None
        self._contexts_per_pass = max(1, min(fit, useful)) if per_image else 4096
        keep_graphs = fit > 0 or len(encoders) == 1
        self.tuners = [PromptTuner(e, clip.logit_scale, settings, keep_graphs) for e in encoders]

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
        views = torch.cat([plan.render(device, at_once) for plan in plans])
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
        chunks = zip(*(x.split(self._contexts_per_pass) for x in inputs), strict=True)
        parts = [self._answer(*chunk) for chunk in chunks]
        return Answers(*(torch.cat(field) for field in zip(*parts, strict=True)))

    def _answer(self, views: Tensor, meta_input: Tensor) -> Answers:
        """Each prompt of an ensemble is tuned by itself, and their logits are averaged."""
        views = views.to(self.clip.hardware.device)
        shift = None if self.meta_net is None else self.meta_net(meta_input.to(views.device))
        logits, dispersions = [], []
        for tuner in self.tuners:
            classes = tuner.class_features(views, shift)
            logits.append(torch.einsum("bd,bcd->bc", self.clip.logit_scale * views[:, 0], classes))
            dispersions.append(atfd(classes).expand(len(views)))
        return Answers(
            torch.stack(logits).mean(0).log_softmax(-1), torch.stack(dispersions).mean(0)
        )
