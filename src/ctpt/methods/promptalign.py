"""PromptAlign (Hassan et al., 2023), as its code takes the step, with C-TPT's term.

Its prompts enter the image encoder, so it works on the views themselves, not on their features.
"""

import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt.checks import from_keywords
from ctpt.errors import ImageError, MissingError
from ctpt.images.decode import Images
from ctpt.images.encoder import Encoder, map_readable, raising
from ctpt.images.views import ViewPlan, render
from ctpt.methods.alignment import Align, tuning_settings
from ctpt.methods.losses import atfd, confident_views, marginal_entropy
from ctpt.methods.source_statistics import Statistics, default_path
from ctpt.model.backbone import Backbone
from ctpt.model.learned import LearnedPrompt
from ctpt.model.loaders import DEFAULT_BACKBONE, BackboneSource, load_backbone
from ctpt.model.maple import Maple
from ctpt.model.overflow import add_gradient, redo_overflows
from ctpt.notes import note
from ctpt.paths import is_file
from ctpt.prediction import Prediction, class_list, from_log_probs


class PromptAlign:
    """Tunes MaPLe's prompts afresh for each image.

    Args:
        checkpoint: MaPLe's prompts: a file, a training run's folder or a `LearnedPrompt`.
        statistics: The source statistics: a file, or images to compute them from. `None` is the
            file beside the checkpoint.
        align: The alignment term's `weight`, `keep`, `layer_from` and `layer_to`.
        options: `lam`, `lr`, `augmix`, `steps`, `views`, `keep`, `seed` and `dataset`. These and
            the other arguments are as for `Classifier`.
    """

    def __init__(
        self,
        classes: Iterable[str],
        backbone: BackboneSource = DEFAULT_BACKBONE,
        *,
        checkpoint: str | os.PathLike[str] | LearnedPrompt,
        statistics: str | os.PathLike[str] | Images | None = None,
        align: dict[str, Any] | None = None,
        precision: str = "auto",
        device: str | torch.device = "auto",
        **options: Any,
    ) -> None:
        self.settings, self.align = tuning_settings(**options), from_keywords(Align, align or {})
        learned = LearnedPrompt.given(checkpoint)
        learned.checkpoint.require("MaPLe")
        model = learned.bind(load_backbone(backbone, device, precision), class_list(classes))
        assert isinstance(model, Maple)
        self.model, self._trained = model, learned.checkpoint.tensors
        self.align.check(model.inputs_shape[0])
        self._source: Statistics | None = None
        if self.align.weight and self.settings.steps:
            self._source = _source_statistics(statistics, model, learned)
            moments = torch.stack([self._source.variances, self._source.means], dim=1)
            self._moments = moments.to(model.backbone.hardware.device)
        views = self.settings.views if self.settings.steps else 1
        self._encoder = Encoder(model.backbone, views, self.settings.augmix, self.settings.seed)
        self._lock = threading.Lock()  # threads would tune the same prompts
        self._first_classes = self._class_features()

    def predict(self, images: Images) -> list[Prediction]:
        return raising(self.stream(images))

    def stream(self, images: Images, as_stored: bool = False) -> Iterator[Prediction | ImageError]:
        for batch in self._encoder.plans(images, as_stored):
            yield from map_readable(partial(map, self._predict), batch)

    def describe(self) -> dict[str, Any]:
        """What decides the answers, besides the backbone, the checkpoint and the classes."""
        own = {k: v for k, v in self.settings.describe().items() if k not in ("method", "prompt")}
        return own | {
            "align": asdict(self.align),
            "statistics": self._source and self._source.digest,
        }

    def _predict(self, plan: ViewPlan) -> Prediction:
        backbone = self.model.backbone
        with self._lock, backbone.hardware.isolated():
            return self.answer(render([plan], backbone.hardware.device, backbone.views_per_pass)[0])

    def answer(self, views: Tensor) -> Prediction:
        """For one image's views [V, 3, S, S]. Call inside `Hardware.isolated`."""
        classes = self._first_classes
        if self.settings.steps:
            self._tune(views)
            classes = self._class_features()
        logits = self.model.logits(self._image_features(views[:1]), classes)
        return from_log_probs(self.model.classes, logits.log_softmax(-1).cpu(), atfd(classes))[0]

    def _tune(self, views: Tensor) -> None:
        """All views are ranked without a graph. Only those that are kept get one."""
        model = self.model
        model.learner.load_state_dict(self._trained)
        logits = model.logits(self._image_features(views), self._first_classes)
        kept, aligned = (confident_views(logits, x.keep) for x in (self.settings, self.align))
        optimiser = torch.optim.AdamW(model.learner.parameters(), self.settings.lr)
        for step in range(self.settings.steps):
            kept = aligned if step else kept  # as in the authors' code
            ranked = views[max(kept, aligned, key=len)]
            optimiser.zero_grad()
            add_gradient(model, partial(self.loss, ranked, len(kept), len(aligned)))
            optimiser.step()

    def loss(self, views: Tensor, for_entropy: int, for_alignment: int, model: Maple) -> Tensor:
        """[1], of views in order of confidence, of which each term takes the first so many."""
        # The authors' loop stops one block short of the number that it divides by.
        first, stop = self.align.layer_from, self.align.layer_to
        features, inputs = model.with_block_inputs(views, stop - 1 if self._source else 0)
        classes = model.class_features()
        loss = marginal_entropy(model.logits(features[:for_entropy], classes))
        loss = loss - self.settings.lam * atfd(classes)
        for block in range(first, len(inputs)):
            moments = torch.var_mean(inputs[block][:for_alignment], 0, correction=0)
            distance = F.l1_loss(torch.stack(moments), self._moments[block])
            loss = loss + self.align.weight / (stop - first) * distance
        return loss

    def _class_features(self) -> Tensor:
        def compute(backbone: Backbone, _: slice) -> Tensor:
            return self.model.on(backbone).class_features()

        return redo_overflows(self.model.backbone, compute, "A class feature")

    def _image_features(self, views: Tensor) -> Tensor:
        def compute(backbone: Backbone, part: slice) -> Tensor:
            chunks = views[part].split(backbone.views_per_pass)
            return torch.cat([self.model.on(backbone).image_features(x) for x in chunks])

        return redo_overflows(self.model.backbone, compute, "An image feature")


def _source_statistics(given: Any, model: Maple, learned: LearnedPrompt) -> Statistics:
    checkpoint = learned.checkpoint
    if not (given is None or isinstance(given, str | os.PathLike)):
        return Statistics.compute(model, given, False, {"checkpoint": checkpoint.digest})
    path = Path(given).expanduser() if given else default_path(checkpoint)
    if not is_file(path):
        raise MissingError(
            f"No source statistics at {path}. Compute them with `ctpt stats`, or give the "
            "authors' *_means.pt as TRAINER.CTPT.ALIGN.STATS, or in Python as statistics."
        )
    statistics = Statistics.read(path, model)
    if statistics.source.get("checkpoint", checkpoint.digest) != checkpoint.digest:
        note(f"{path} was computed with other prompts than {checkpoint.path}.")
    return statistics
