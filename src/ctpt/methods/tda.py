"""TDA (Karmanov et al., 2024): caches of confident and of doubtful images, filled by a stream."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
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


class _Turnover(NamedTuple):
    """What a batch of B images does to a cache of K slots."""

    old: Tensor  # [B, K], whether an image still meets a slot's earlier content
    new: Tensor  # [B, B], whether it meets an image of the batch, itself included
    slots: list[int]  # that have changed by the batch's end
    images: list[int]  # that then hold them


def tda(evidence: Evidence) -> Tensor:
    """Each image is offered to the caches, and then answered from what they hold at its turn.

    What enters a cache depends on the prompt alone, so a whole batch is answered in one product.
    """
    features, log_probs = evidence.views[:, 0], evidence.tuned[:, 0].log_softmax(1)
    state, classes = evidence.state, log_probs.shape[1]
    if not state:
        state.update(_empty_caches(features, classes))
    labels, nats, (low, high) = log_probs.argmax(1), entropy(log_probs), NEGATIVE_ENTROPY
    doubtful = (low < nats / math.log2(classes)) & (nats / math.log2(classes) < high)
    positive = _offer(state["positive_entropy"], labels, nats)
    negative = _offer(state["negative_entropy"], labels, nats.where(doubtful, torch.inf))
    likely = (log_probs.exp() > NEGATIVE_PROBABILITY).float()

    cosines = features @ features.T
    support = (_support(evidence, cosines) * positive.new) @ F.one_hot(labels, classes).float()
    doubt = (_doubt(cosines) * negative.new) @ likely
    logits = _from_caches(evidence, positive.old, negative.old) + support - doubt

    state["positive"].flatten(0, 1)[positive.slots] = features[positive.images]
    state["negative"].flatten(0, 1)[negative.slots] = features[negative.images]
    state["negative_classes"].flatten(0, 1)[negative.slots] = likely[negative.images]
    return logits


def recall(evidence: Evidence) -> Tensor:
    filled = (evidence.state[f"{name}_entropy"].isfinite() for name in ("positive", "negative"))
    return _from_caches(evidence, *(slots.flatten() for slots in filled))


def _from_caches(evidence: Evidence, positive: Tensor, negative: Tensor) -> Tensor:
    """Logits [B, C], from the slots of each cache that a mask [B, K] or [K] allows."""
    features, state = evidence.views[:, 0], evidence.state
    support = _support(evidence, features @ state["positive"].flatten(0, 1).T) * positive
    doubt = _doubt(features @ state["negative"].flatten(0, 1).T) * negative
    by_class = support.unflatten(1, (-1, POSITIVE_SLOTS)).sum(2)
    return evidence.tuned[:, 0] + by_class - doubt @ state["negative_classes"].flatten(0, 1)


def _support(evidence: Evidence, cosines: Tensor) -> Tensor:
    return evidence.options["alpha"] * (evidence.options["beta"] * (cosines - 1)).exp()


def _doubt(cosines: Tensor) -> Tensor:
    return NEGATIVE_WEIGHT * (cosines - 1).exp()


def _empty_caches(features: Tensor, classes: int) -> dict[str, Tensor]:
    dimension = features.shape[1]
    return {
        "positive": features.new_zeros(classes, POSITIVE_SLOTS, dimension),
        "positive_entropy": features.new_full((classes, POSITIVE_SLOTS), torch.inf),
        "negative": features.new_zeros(classes, NEGATIVE_SLOTS, dimension),
        "negative_entropy": features.new_full((classes, NEGATIVE_SLOTS), torch.inf),
        "negative_classes": features.new_zeros(classes, NEGATIVE_SLOTS, classes),
    }


def _offer(entropies: Tensor, labels: Tensor, nats: Tensor) -> _Turnover:
    """Offer each image in turn to the slots [C, S] of its class, whose entropies are updated."""
    count, holders = len(labels), dict[int, int]()
    # The turn at which each slot's content, and each image of the batch, leaves the cache.
    old_until, new_until = entropies.isfinite().flatten() * count, [0] * count
    for image, (label, value) in enumerate(zip(labels.tolist(), nats.tolist(), strict=True)):
        if (slot := claim_slot(entropies[label], value)) is not None:
            slot += label * entropies.shape[1]
            if slot in holders:
                new_until[holders[slot]] = image
            else:
                old_until[slot].clamp_(max=image)
            holders[slot], new_until[image] = image, count
    turns = torch.arange(count, device=labels.device)[:, None]
    new = (turns < turns.new_tensor(new_until)).tril()
    return _Turnover(turns < old_until, new, list(holders), list(holders.values()))


TDA = Method(
    readout=tda,
    recall=recall,
    scope="stream",
    batch=128,
    causal=True,
    tunes="never",
    reads_views=False,
    options={"alpha": 2.0, "beta": 5.0},
    by_dataset={name: {"alpha": a, "beta": b} for name, (a, b) in _ALPHA_BETA.items()},
)
