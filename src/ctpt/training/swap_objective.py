"""SwapPrompt's options and loss."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from ctpt.checks import integer, number
from ctpt.errors import InputError
from ctpt.model.prompted import PromptedClip
from ctpt.split import Sample
from ctpt.training.loop import Objective


@dataclass(frozen=True)
class Swap:
    """The fields of `TRAINER.CTPT.SWAP`, in lower case."""

    top_k: int = 16
    views: int = 2
    swap_weight: float = 1.0
    pseudo_weight: float = 1.0
    decay: float = 0.99
    online_batch: int = 0  # 0 is offline
    temperature: float = 0.6
    epoch_size: int = 1280
    top_share: float = 0.7

    def __post_init__(self) -> None:
        integer("SWAP.TOP_K", self.top_k, 1)
        integer("SWAP.VIEWS", self.views, 1, 2)
        integer("SWAP.ONLINE_BATCH", self.online_batch, 0)
        number("SWAP.PSEUDO_WEIGHT", self.pseudo_weight, 0)
        integer("SWAP.EPOCH_SIZE", self.epoch_size, 0)
        number("SWAP.TEMPERATURE", self.temperature, 0.01)
        number("SWAP.TOP_SHARE", self.top_share, 0.01, 1)
        number("SWAP.DECAY", self.decay, 0, 1)
        if number("SWAP.SWAP_WEIGHT", self.swap_weight, 0) and self.views == 1:
            raise InputError("Swapping takes two views. Set SWAP.VIEWS 2, or SWAP.SWAP_WEIGHT 0.")

    def describe(self) -> dict[str, Any]:
        """Without the options that change nothing, which runs from before them did not record."""
        neutral = {"temperature": 1, "epoch_size": 0, "top_share": 1}
        idle = {"temperature": not self.swap_weight, "epoch_size": self.online_batch > 0}
        options = asdict(self).items()
        return {key: x for key, x in options if x != neutral.get(key) and not idle.get(key)}

    def epochs(self, rounds: Sequence[list[Sample]], each: int, images: int) -> list[list[Sample]]:
        """Offline, a small selection is repeated: with few classes it would give too few steps.

        An epoch grows no larger than the set, as the prompt would learn a small one by heart.
        """
        least = 0 if self.online_batch else min(self.epoch_size, images)
        filled = [samples * max(1, round(least / len(samples))) for samples in rounds]
        return [samples for samples in filled for _ in range(each)]


class SwapObjective(Objective):
    """Each view matches the pseudo-label, and what a slow copy of the prompt says of the other."""

    def __init__(self, model: PromptedClip, lam: float, swap: Swap, round_epochs: int) -> None:
        super().__init__(model, lam)
        self.swap = swap
        self.views = swap.views
        self.round_epochs = round_epochs
        self.target = self._context()
        self.history = [self._context()]  # the prompt before each round, and after the last

    def data_loss(
        self, model: PromptedClip, logits: Tensor, features: Tensor, labels: Tensor
    ) -> Tensor:
        loss = self.swap.pseudo_weight * super().data_loss(model, logits, features, labels)
        if not self.swap.swap_weight:
            return loss
        slow = model.logits(features, model.encoder(self.target)).view_as(logits)
        targets = (slow / self.swap.temperature).softmax(-1)
        swapped = -(targets.flip(1) * logits.log_softmax(-1)).sum((1, 2))
        return loss + self.swap.swap_weight * swapped

    def after_step(self) -> None:
        self.target.lerp_(self._context(), 1 - self.swap.decay)

    def after_epoch(self, epoch: int) -> None:
        if (epoch + 1) % self.round_epochs == 0:
            self.history.append(self._context())

    def state(self) -> dict[str, Any]:
        return {"target": self.target, "history": torch.stack(self.history)}

    def load_state(self, state: dict[str, Any]) -> None:
        self.target = state["target"].to(self.target.device)
        self.history = list(state["history"].to(self.target.device))

    def _context(self) -> Tensor:
        return self.model.learner.get_parameter("ctx").detach().flatten(0, -2)[None].clone()
