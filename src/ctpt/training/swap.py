"""SwapPrompt (Ma et al., 2023) and UPL, reconstructed. Nothing here is given a true label."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
from torch import Tensor

from ctpt import ranks
from ctpt.checks import integer, number
from ctpt.errors import ImageError, InputError
from ctpt.model.kernels.text import ClassEncoder
from ctpt.model.prompted import PromptedClip
from ctpt.model.prompts import Prompt
from ctpt.prediction import Prediction
from ctpt.split import Sample
from ctpt.training.loop import Objective
from ctpt.training.predict import map_views, predictions


@dataclass(frozen=True)
class Swap:
    """The fields of `TRAINER.CTPT.SWAP`, in lower case."""

    top_k: int = 16
    views: int = 2
    swap_weight: float = 1.0
    pseudo_weight: float = 1.0
    decay: float = 0.99
    online_batch: int = 0  # 0 is offline

    def __post_init__(self) -> None:
        integer("SWAP.TOP_K", self.top_k, 1)
        integer("SWAP.VIEWS", self.views, 1, 2)
        integer("SWAP.ONLINE_BATCH", self.online_batch, 0)
        number("SWAP.PSEUDO_WEIGHT", self.pseudo_weight, 0)
        number("SWAP.DECAY", self.decay, 0, 1)
        if number("SWAP.SWAP_WEIGHT", self.swap_weight, 0) and self.views == 1:
            raise InputError("Swapping takes two views. Set SWAP.VIEWS 2, or SWAP.SWAP_WEIGHT 0.")


class SwapObjective(Objective):
    """Each view matches the pseudo-label, and what a slow copy of the prompt says of the other."""

    def __init__(self, model: PromptedClip, lam: float, swap: Swap, round_epochs: int) -> None:
        super().__init__(model, lam)
        self.swap = swap
        self.views = swap.views
        self.round_epochs = round_epochs
        self.target = self._context()
        self.history = [self._context()]  # the prompt before each round, and after the last

    def data_loss(self, logits: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        loss = self.swap.pseudo_weight * super().data_loss(logits, features, labels)
        if not self.swap.swap_weight:
            return loss
        slow = self.model.logits(features, self.model.encoder(self.target)).view_as(logits)
        swapped = -(slow.softmax(-1).flip(1) * logits.log_softmax(-1)).sum((1, 2))
        return loss + self.swap.swap_weight * swapped

    def after_step(self) -> None:
        self.target.lerp_(self._context(), 1 - self.swap.decay)

    def after_epoch(self, epoch: int) -> None:
        if (epoch + 1) % self.round_epochs == 0:
            self.history.append(self._context())

    def state(self) -> dict[str, Any]:
        return {"target": self.target.cpu(), "history": torch.stack(self.history).cpu()}

    def load_state(self, state: dict[str, Any]) -> None:
        self.target = state["target"].to(self.target.device)
        self.history = list(state["history"].to(self.target.device))

    def _context(self) -> Tensor:
        return self.model.learner.get_parameter("ctx").detach().flatten(0, -2)[None].clone()


class Stream:
    """Test images in the order of their arrival, with zero-shot CLIP's view of each.

    The order is a seeded shuffle, because a data set's own order gives its labels away. Offline,
    all arrive in one round.
    """

    def __init__(
        self,
        model: PromptedClip,
        paths: Iterable[str],
        prompts: Sequence[Prompt],
        swap: Swap,
        seed: int,
        as_stored: bool,
    ) -> None:
        self._model, self._swap = model, swap
        arrivals = sorted(set(paths))
        Random(f"arrivals {seed}").shuffle(arrivals)
        self._features = _encode(model, arrivals, as_stored)
        self.unreadable = [x for x in self._features.values() if isinstance(x, ImageError)]
        readable = [path for path in arrivals if isinstance(self._features[path], Tensor)]
        if not readable:
            raise self.unreadable[0]
        per_round = swap.online_batch or len(readable)
        self.rounds = math.ceil(len(readable) / per_round)
        self._round = {path: place // per_round for place, path in enumerate(readable)}
        self._ranked = self._by_confidence(readable, prompts)

    def selection(self, round_: int) -> list[Sample]:
        """Of the images so far, the most confident of each predicted class, with that class."""
        chosen, counts = [], Counter[int]()
        for path, label in self._ranked:
            if self._round[path] <= round_ and counts[label] < self._swap.top_k:
                counts[label] += 1
                chosen.append(Sample(path, label))
        return chosen

    def predict(
        self, history: Sequence[Tensor], paths: Iterable[str]
    ) -> Iterator[Prediction | ImageError]:
        """Online, an image gets the prompt that it met on arrival. Offline, the final one."""
        answers: dict[str, Prediction] = {}
        stages: dict[int, list[str]] = {}
        for path in (paths := list(paths)):
            if path in self._round:
                stages.setdefault(self._round[path] if self._swap.online_batch else -1, []).append(
                    path
                )
        with self._model.clip.hardware.isolated():
            for stage, group in stages.items():
                classes = self._model.encoder(history[stage])
                found = predictions(self._model, self._stack(group), classes)
                answers.update(zip(group, found, strict=True))
        return (answers.get(path) or self._features[path] for path in paths)

    def _by_confidence(self, paths: list[str], prompts: Sequence[Prompt]) -> list[Sample]:
        model = self._model
        with model.clip.hardware.isolated():
            encoders = [ClassEncoder(model.clip.text, prompt) for prompt in prompts]
            classes = torch.stack([e(e.initial_context[None]) for e in encoders]).mean(0)
            best = model.logits(self._stack(paths), classes).double().log_softmax(-1).max(-1)
        order, labels = best.values.argsort(descending=True, stable=True), best.indices.tolist()
        return [Sample(paths[i], labels[i]) for i in order.tolist()]

    def _stack(self, paths: list[str]) -> Tensor:
        return torch.stack([self._features[path] for path in paths]).to(
            self._model.clip.hardware.device
        )


def _encode(model: PromptedClip, paths: list[str], as_stored: bool) -> dict[str, Any]:
    """Each image's unit feature, or its `ImageError`. The ranks share the work."""
    share = paths[ranks.rank() :: ranks.count()]
    found = map_views(
        lambda views: map(torch.clone, model.image_features(views[:, 0]).cpu()),
        model.clip,
        share,
        as_stored,
    )
    parts = ranks.gather(dict(zip(share, found, strict=True)))
    return {path: features for part in parts for path, features in part.items()}
