"""Unlabelled images in the order of their arrival, with zero-shot CLIP's label for each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ctpt.classifier import Classifier
from ctpt.errors import ImageError
from ctpt.methods.predictor import Predictor
from ctpt.model.prompted import PromptedClip
from ctpt.prediction import Prediction, from_log_probs
from ctpt.split import Sample, arrival_order
from ctpt.training.swap_objective import Swap


class PseudoLabels:
    """Offline, all images arrive in one round."""

    def __init__(
        self, labeller: Classifier, images: Sequence[Any], swap: Swap, seed: int, as_stored: bool
    ) -> None:
        self._images, self._swap, self._settings = images, swap, labeller.settings
        self._features = labeller.encoder.encode_on_all_ranks(images, as_stored)
        self.unreadable = [x for x in self._features if isinstance(x, ImageError)]
        if len(self.unreadable) == len(images):
            raise self.unreadable[0]
        arrivals = arrival_order(len(images), seed)
        arrivals = [i for i in arrivals if isinstance(self._features[i], Tensor)]
        size = swap.online_batch or len(arrivals)
        self._rounds = [arrivals[start : start + size] for start in range(0, len(arrivals), size)]
        # Normalised again in fp64, because fp32 rounds the top probability of many images to 1.
        best, labels = labeller.log_probs(self._stack(arrivals)).double().log_softmax(-1).max(-1)
        places = best.argsort(descending=True, stable=True).tolist()
        self._ranked = [(place // size, arrivals[place], int(labels[place])) for place in places]

    def selections(self) -> list[list[Sample]]:
        """After each round, the most confident images so far of each predicted class."""
        return [self._selection(index) for index in range(len(self._rounds))]

    def predictions(
        self, model: PromptedClip, history: Sequence[Tensor]
    ) -> list[Prediction | ImageError]:
        """Online, an image gets the prompt that it met on arrival. Offline, the final one."""
        answers, (backbone, prompt) = list(self._features), model.as_trained()
        contexts = history if self._swap.online_batch else history[-1:]
        for members, context in zip(self._rounds, contexts, strict=False):
            predictor = Predictor(backbone, [replace(prompt, context=context[0])], self._settings)
            answered = predictor.answer(self._stack(members), {}).cpu()
            found = from_log_probs(model.classes, *answered)
            for index, prediction in zip(members, found, strict=True):
                answers[index] = prediction
        return answers

    def _selection(self, last_round: int) -> list[Sample]:
        """The least sure images of a small class are often another's, so a share is left out."""
        arrived = [(index, label) for turn, index, label in self._ranked if turn <= last_round]
        chosen, counts, sizes = [], Counter[int](), Counter(label for _, label in arrived)
        for index, label in arrived:
            if counts[label] < min(self._swap.top_k, self._swap.top_share * sizes[label]):
                counts[label] += 1
                chosen.append(Sample(self._images[index], label))
        return chosen

    def _stack(self, indices: list[int]) -> Tensor:
        return torch.stack([self._features[index] for index in indices])
