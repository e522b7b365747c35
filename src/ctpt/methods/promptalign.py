"""PromptAlign's test-time step (Hassan et al., 2023), as its code takes it, with C-TPT's term."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt.checks import integer, number
from ctpt.errors import ImageError
from ctpt.images.views import ViewMaker
from ctpt.methods.losses import atfd, confident_views, marginal_entropy
from ctpt.methods.settings import SHIFTED_SETS, Settings
from ctpt.methods.source_statistics import Statistics
from ctpt.model.prompted import Maple
from ctpt.prediction import Prediction
from ctpt.training.gradients import gradient, set_gradient
from ctpt.training.predict import map_views, predictions

_FAST_SETS = ("Caltech101", "StanfordCars", "DescribableTextures", "UCF101", "ImageNet")


def default_lr(dataset: str) -> float:
    """The paper's. An unknown data set gets that of most fine-grained ones."""
    return 0.04 if dataset in (*_FAST_SETS, *SHIFTED_SETS) else 5e-4


@dataclass(frozen=True)
class Align:
    """Fields of `TRAINER.CTPT.ALIGN`, in lower case."""

    weight: float = 100.0
    keep: float = 0.1
    layer_from: int = 0
    layer_to: int = 3

    def check(self, blocks: int) -> None:
        number("ALIGN.WEIGHT", self.weight, 0)
        number("ALIGN.KEEP", self.keep, 0, 1)
        first = integer("ALIGN.LAYER_FROM", self.layer_from, 0, blocks - 1)
        integer("ALIGN.LAYER_TO", self.layer_to, first + 2, blocks + 1)


class Aligner:
    """Tunes a copy of MaPLe's prompts for each image. `source` may be absent at weight 0."""

    def __init__(
        self, model: Maple, settings: Settings, align: Align, source: Statistics | None
    ) -> None:
        self.model = copy.copy(model)
        self.model.learner = copy.deepcopy(model.learner)
        self.settings, self.align = settings, align
        self._trained = model.learner.state_dict()
        self._hardware = hardware = model.clip.hardware
        self._source = None
        if source is not None:
            self._source = torch.stack([source.variances, source.means], 1).to(hardware.device)
        with hardware.isolated():
            self._first_classes = model.class_features()

    def predict(self, paths: Iterable[str], as_stored: bool) -> Iterator[Prediction | ImageError]:
        clip, settings = self.model.clip, self.settings
        count = settings.views if settings.steps else 1
        maker = ViewMaker(clip.resolution, count, settings.augmix, settings.seed)
        return map_views(lambda batch: map(self.answer, batch), clip, paths, as_stored, maker)

    def answer(self, views: Tensor) -> Prediction:
        """For one image's views [V, 3, S, S]. Call inside `Hardware.isolated`."""
        model, classes = self.model, self._first_classes
        if self.settings.steps:
            self._tune(views)
            classes = model.class_features()
        return predictions(model, model.image_features(views[:1]), classes)[0]

    def _tune(self, views: Tensor) -> None:
        """All views are ranked without a graph. Only those that are kept get one."""
        model, parameters = self.model, list(self.model.learner.parameters())
        model.learner.load_state_dict(self._trained)
        logits = model.logits(model.image_features(views), self._first_classes)
        kept, aligned = (confident_views(logits, x.keep) for x in (self.settings, self.align))
        optimiser = torch.optim.AdamW(parameters, self.settings.lr)
        for step in range(self.settings.steps):
            kept = aligned if step else kept  # as in the authors' code
            with torch.enable_grad():
                loss = self.loss(views[max(kept, aligned, key=len)], len(kept), len(aligned))
            set_gradient(parameters, gradient(loss, parameters, self._hardware))
            optimiser.step()

    def loss(self, views: Tensor, for_entropy: int, for_alignment: int) -> Tensor:
        """Of views in order of confidence, of which each term takes the first so many."""
        inputs: list[Tensor] = []
        features, classes = self.model.image_features(views, inputs), self.model.class_features()
        loss = marginal_entropy(self.model.logits(features[:for_entropy], classes))
        loss = loss - self.settings.lam * atfd(classes[0])
        if self._source is None:
            return loss
        # The authors' loop stops one block short of the number that it divides by.
        first, stop = self.align.layer_from, self.align.layer_to
        for block in range(first, stop - 1):
            moments = torch.var_mean(inputs[block][:for_alignment].float(), 0, correction=0)
            distance = F.l1_loss(torch.stack(moments), self._source[block])
            loss = loss + self.align.weight / (stop - first) * distance
        return loss
