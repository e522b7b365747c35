"""The training loop, and the loss of the methods that have labels."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt import ranks
from ctpt.methods.losses import atfd
from ctpt.model.overflow import add_gradient, not_finite
from ctpt.model.prompted import PromptedClip
from ctpt.training.batches import Batch


class Objective:
    """Cross-entropy - lambda * ATFD."""

    views = 1  # of each image

    def __init__(self, model: PromptedClip, lam: float) -> None:
        self.model = model
        self.lam = lam

    def __call__(self, model: PromptedClip, views: Tensor, labels: Tensor) -> Tensor:
        """Views [B, V, 3, S, S], or their features, -> the sums of losses, hits and ATFD [3].

        `model` is the objective's own, or that in fp32.
        """
        features = views.flatten(0, 1)
        if views.ndim > 3:
            features = model.image_features(features)
        classes = model.class_features(features)
        logits = model.logits(features, classes).unflatten(0, views.shape[:2])
        dispersion = atfd(classes).expand(len(labels))
        loss = self.data_loss(model, logits, features, labels) - self.lam * dispersion
        return torch.stack([loss, (logits[:, 0].argmax(-1) == labels).float(), dispersion]).sum(1)

    def data_loss(
        self, model: PromptedClip, logits: Tensor, features: Tensor, labels: Tensor
    ) -> Tensor:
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

    def line(self, epochs: int) -> str:
        return (
            f"epoch [{self.epoch + 1}/{epochs}] batch [{self.steps}] loss {self.loss:.4f} "
            f"acc {100 * self.accuracy:.2f} atfd {self.atfd:.4f} lr {self.rate:.4e}"
        )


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

    Returns the batch's means of the objective's three terms.
    """
    model, hardware = objective.model, objective.model.backbone.hardware
    parameters, at_once = list(model.learner.parameters()), model.images_per_graph

    def terms(part: slice, model: PromptedClip) -> Tensor:
        views, labels = (x[part].to(hardware.device) for x in (batch.views, batch.labels))
        return objective(model, views, labels) / batch.size

    with hardware.isolated():
        means = torch.zeros(3, device=hardware.device)
        for parameter in parameters:
            parameter.grad = torch.zeros_like(parameter)
        for start in range(0, len(batch.labels), at_once):
            means += add_gradient(model, partial(terms, slice(start, start + at_once)))
        for parameter in parameters:
            parameter.grad = ranks.total(parameter.grad)  # type: ignore[arg-type]
        optimiser.step()
        if not all(parameter.isfinite().all() for parameter in parameters):
            raise not_finite("The prompt")
        objective.after_step()
    return ranks.total(means).cpu()
