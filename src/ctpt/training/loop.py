"""The training loop, and the loss of the methods that have labels."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt.methods.losses import atfd
from ctpt.model.prompted import PromptedClip
from ctpt.training.batches import Batch
from ctpt.training.gradients import gradient, not_finite, set_gradient, sum_over_ranks


class Objective:
    """Cross-entropy - lambda * ATFD."""

    views = 1  # of each image

    def __init__(self, model: PromptedClip, lam: float) -> None:
        self.model = model
        self.lam = lam

    def __call__(self, views: Tensor, labels: Tensor) -> Tensor:
        """Views [B, V, 3, S, S] -> each image's loss, hit and ATFD [3, B]."""
        features = self.model.image_features(views.flatten(0, 1))
        classes = self.model.class_features(features)
        logits = self.model.logits(features, classes).unflatten(0, views.shape[:2])
        dispersion = atfd(classes).expand(len(labels))
        loss = self.data_loss(logits, features, labels) - self.lam * dispersion
        return torch.stack([loss, (logits[:, 0].argmax(-1) == labels).float(), dispersion])

    def data_loss(self, logits: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        """Logits [B, V, C] of the features [B * V, D] -> [B], summed over the views."""
        each = labels[:, None].expand(logits.shape[:2])
        return F.cross_entropy(logits.mT, each, reduction="none").sum(1)

    def after_step(self) -> None:
        """A hook."""

    def after_epoch(self, epoch: int) -> None:
        """A hook."""

    def state(self) -> dict[str, Any]:
        """What a resumed run needs, besides the learner and the optimiser."""
        return {}

    def load_state(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""


class Progress(NamedTuple):
    """After a step. The means are over the epoch so far, and over all ranks."""

    epoch: int
    ends_epoch: bool
    steps: int
    rate: float
    loss: float
    accuracy: float
    atfd: float


def fit(
    objective: Objective,
    optimiser: torch.optim.Optimizer,
    rate: Callable[[int], float],
    batches: Iterable[Batch],
) -> Iterator[Progress]:
    """Take a step for each batch, at its epoch's rate."""
    totals, steps = torch.zeros(3), 0
    for batch in batches:
        for group in optimiser.param_groups:
            group["lr"] = rate(batch.epoch)
        totals, steps = totals + step(objective, optimiser, batch), steps + 1
        if batch.ends_epoch:
            objective.after_epoch(batch.epoch)
        means = (totals / steps).tolist()
        yield Progress(batch.epoch, batch.ends_epoch, steps, rate(batch.epoch), *means)
        if batch.ends_epoch:
            totals, steps = torch.zeros(3), 0


def step(objective: Objective, optimiser: torch.optim.Optimizer, batch: Batch) -> Tensor:
    """One step on the mean loss of the whole batch, whatever part of it this rank holds.

    Returns the batch's means of the objective's three rows.
    """
    model, hardware = objective.model, objective.model.clip.hardware
    parameters, at_once = list(model.learner.parameters()), model.images_per_graph
    sums = torch.zeros(3 + sum(p.numel() for p in parameters), device=hardware.device)
    with hardware.isolated():
        for start in range(0, len(batch.labels), at_once):
            inputs = (x[start : start + at_once].to(hardware.device) for x in batch[-2:])
            with torch.enable_grad():
                terms = objective(*inputs).sum(1) / batch.size
                loss = terms[0]
            sums += torch.cat([terms, gradient(loss, parameters, hardware)])
        sums = sum_over_ranks(sums)
        set_gradient(parameters, sums[3:])
        optimiser.step()
        if not all(parameter.isfinite().all() for parameter in parameters):
            raise not_finite("The prompt", hardware)
        objective.after_step()
    return sums[:3].cpu()
