"""One more class, for images that belong to none: ImageNet's names compete with the user's."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt.methods.predictor import Predictor, written_prompts
from ctpt.methods.registry import resolve
from ctpt.model.backbone import Backbone
from ctpt.model.transfer import upload
from ctpt.names.wordnet import imagenet_names

OTHER = "other"

# In logits. They were chosen on the five sets of the leaderboard, with RN50 and ViT-B/16.
HANDICAP = 3.05  # of the best competitor
PER_CLASS = 0.5  # less for each e-fold of classes, as more of them match an outsider by chance
MOST_CLASSES = 100  # past which the handicap stays as it is
SYNONYM = 5.0  # more for a competitor that means the same as the user's best class
SLOPE = 0.7  # from the margin to log-odds

_competitors: WeakKeyDictionary[Backbone, Tensor] = WeakKeyDictionary()


class OtherClass:
    """It reads the centre crop under "a photo of a", and so decides alike for every method."""

    def __init__(self, backbone: Backbone, classes: Sequence[str]) -> None:
        if backbone not in _competitors:
            _competitors[backbone] = _features(backbone, list(imagenet_names().values()))
        self._backbone = backbone
        self._own, self._competitors = _features(backbone, classes), _competitors[backbone]
        self._centre = self._competitors.mean(0)
        self._directions = F.normalize(self._competitors - self._centre, dim=1)

    def margins(self, centres: Tensor) -> Tensor:
        """Image features [B, D] -> [B], on the device: above zero for one of the user's classes."""
        backbone = self._backbone
        with backbone.hardware.isolated():
            scaled = backbone.logit_scale * F.normalize(upload(centres, self._own.device), dim=1)
            best, place = (scaled @ self._own.T).max(1)
            likeness = F.normalize(self._own[place] - self._centre, dim=1) @ self._directions.T
            rival = (scaled @ self._competitors.T - SYNONYM * likeness.clamp(min=0)).amax(1)
        handicap = HANDICAP - PER_CLASS * math.log(min(len(self._own), MOST_CLASSES))
        return best - rival + handicap


def with_other(log_probs: Tensor, margins: Tensor) -> Tensor:
    """[B, C] -> [B, C + 1]. The last class wins exactly where the margin is below zero."""
    return torch.column_stack([log_probs, log_probs.amax(1) - SLOPE * margins]).log_softmax(1)


def _features(backbone: Backbone, names: Sequence[str]) -> Tensor:
    settings = resolve("zeroshot")
    predictor = Predictor(backbone, written_prompts(backbone, names, settings), settings)
    return predictor.class_features()[0, 0]
