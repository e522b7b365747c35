"""TDA (Karmanov et al., 2024): caches of confident and of doubtful images, filled by a stream."""

import math

import torch
from torch import Tensor

from ctpt import Evidence, Method
from ctpt.methods.losses import entropy
from ctpt.methods.slots import claim_slot

POSITIVE_SLOTS = 3
NEGATIVE_SLOTS = 2
NEGATIVE_WEIGHT = 0.117
NEGATIVE_ENTROPY = (0.2, 0.5)  # of nats over log2(C), as the authors' code has it
NEGATIVE_PROBABILITY = 0.03

_ALPHA_BETA = {
    "ImageNet": (2.0, 5.0),
    "ImageNetA": (2.0, 5.0),
    "ImageNetV2": (1.0, 8.0),
    "ImageNetR": (1.0, 8.0),
    "ImageNetSketch": (2.363, 7.45),
    "Caltech101": (5.0, 5.0),
    "DescribableTextures": (2.0, 3.0),
    "SUN397": (2.0, 3.0),
    "EuroSAT": (4.0, 8.0),
    "FGVCAircraft": (2.0, 2.0),
    "Food101": (1.0, 1.0),
    "OxfordFlowers": (1.0, 5.0),
    "OxfordPets": (2.0, 7.0),
    "StanfordCars": (1.0, 7.0),
    "UCF101": (3.0, 8.0),
}


def tda(evidence: Evidence) -> Tensor:
    """Offer the images to the caches, and then answer them."""
    features, log_probs = evidence.views[:, 0], evidence.tuned[:, 0].log_softmax(1)
    if not evidence.state:
        evidence.state.update(_empty_caches(features, log_probs.shape[1]))
    for feature, row in zip(features, log_probs, strict=True):
        _offer(evidence.state, feature, row)
    return recall(evidence)


def recall(evidence: Evidence) -> Tensor:
    features, state = evidence.views[:, 0], evidence.state
    alpha, beta = evidence.options["alpha"], evidence.options["beta"]
    positive = (beta * (features @ state["positive"].flatten(0, 1).T - 1)).exp()  # [B, C * 3]
    filled = state["positive_entropy"].isfinite()  # [C, 3]
    support = (positive.unflatten(1, filled.shape) * filled).sum(2)
    negative = (features @ state["negative"].flatten(0, 1).T - 1).exp()  # [B, C * 2]
    doubt = negative @ state["negative_classes"].flatten(0, 1)
    return evidence.tuned[:, 0] + alpha * support - NEGATIVE_WEIGHT * doubt


def _empty_caches(features: Tensor, classes: int) -> dict[str, Tensor]:
    dimension = features.shape[1]
    return {
        "positive": features.new_zeros(classes, POSITIVE_SLOTS, dimension),
        "positive_entropy": features.new_full((classes, POSITIVE_SLOTS), torch.inf),
        "negative": features.new_zeros(classes, NEGATIVE_SLOTS, dimension),
        "negative_entropy": features.new_full((classes, NEGATIVE_SLOTS), torch.inf),
        "negative_classes": features.new_zeros(classes, NEGATIVE_SLOTS, classes),
    }


def _offer(state: dict[str, Tensor], feature: Tensor, log_probs: Tensor) -> None:
    label, nats = int(log_probs.argmax()), float(entropy(log_probs))
    if (slot := claim_slot(state["positive_entropy"][label], nats)) is not None:
        state["positive"][label, slot] = feature
    low, high = NEGATIVE_ENTROPY
    doubtful = low < nats / math.log2(len(log_probs)) < high
    if doubtful and (slot := claim_slot(state["negative_entropy"][label], nats)) is not None:
        state["negative"][label, slot] = feature
        state["negative_classes"][label, slot] = log_probs.exp() > NEGATIVE_PROBABILITY


TDA = Method(
    readout=tda,
    recall=recall,
    scope="stream",
    tunes="never",
    reads_views=False,
    options={"alpha": 2.0, "beta": 5.0},
    by_dataset={name: {"alpha": a, "beta": b} for name, (a, b) in _ALPHA_BETA.items()},
)
