"""SwapPrompt (Ma et al., 2023) and UPL, reconstructed. Nothing here is given a true label."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch

from ctpt.checks import from_keywords, integer, number
from ctpt.classifier import Classifier
from ctpt.errors import InputError
from ctpt.images.decode import Images, as_sources, decode
from ctpt.methods.templates import TEMPLATE
from ctpt.model.learned import LearnedPrompt
from ctpt.model.loaders import DEFAULT_BACKBONE, BackboneSource
from ctpt.model.prompted import coop, seeded
from ctpt.model.prompts import Layout
from ctpt.training.augment import Augment
from ctpt.training.batches import Batches
from ctpt.training.loop import fit
from ctpt.training.optim import Optim
from ctpt.training.pool import check_pool, pooled
from ctpt.training.pseudo_labels import PseudoLabels
from ctpt.training.swap_objective import Swap, SwapObjective

# The recipe of `configs/trainers/SwapPrompt`. A test holds the two together.
_OPTIM = Optim("sgd", 0.001, lr_scheduler="cosine", warmup_epoch=1, warmup_type="constant")
_RANDOM_VECTORS = 16
_VIEWS = ("random_resized_crop", "random_flip")


class SwapPrompt:
    """Learns a context from unlabelled images.

    Args:
        prompt: What gives the pseudo-labels. It and the other arguments are as for `Classifier`.
        context: The words that the learned context starts from. With none, 16 random vectors.
        pool: How many views of each image are encoded, once. 0 encodes new ones at every step.
        transforms: Of the training views, by Dassl's names.
        options: Those of `TRAINER.CTPT.SWAP` in lower case, such as `top_k`.
    """

    def __init__(
        self,
        classes: Iterable[str],
        backbone: BackboneSource = DEFAULT_BACKBONE,
        prompt: str | Sequence[str] = TEMPLATE,
        *,
        context: str = "",
        lam: float = 0.0,
        epochs: int = 10,
        batch_size: int = 32,
        pool: int = 8,
        transforms: Sequence[str] = _VIEWS,
        dataset: str = "",
        precision: str = "auto",
        device: str | torch.device = "auto",
        seed: int = 0,
        **options: Any,
    ) -> None:
        self._swap = from_keywords(Swap, options)
        self._optim = replace(_OPTIM, max_epoch=integer("epochs", epochs, 1))
        self._lam, self._seed = number("lambda", lam, 0), integer("seed", seed, 0)
        self._labeller = Classifier(
            classes,
            backbone,
            "zeroshot",
            prompt,
            dataset=dataset,
            precision=precision,
            device=device,
        )
        length = self._labeller.backbone.tokenizer.context_length(context) or _RANDOM_VECTORS
        self._layout = Layout(length, words=context)
        self._augment, self._pool = Augment(tuple(transforms), "bicubic"), integer("pool", pool, 0)
        transform = self._augment.build(self._labeller.encoder.maker)
        size = integer("batch_size", batch_size, 1)
        self._batches = Batches(transform, size, self._seed, self._swap.views)

    def adapt(self, images: Images) -> Classifier:
        """Train on these images, and return a classifier with the learned prompt."""
        # Training reads each image many times, which an open file or a reused buffer cannot serve.
        kept = [x if isinstance(x, str | os.PathLike) else decode(x) for x in as_sources(images)]
        if not kept:
            raise InputError("adapt needs at least one image.")
        labels = PseudoLabels(self._labeller, kept, self._swap, self._seed, as_stored=False)
        if labels.unreadable:
            raise labels.unreadable[0]
        backbone, classes, optim = self._labeller.backbone, self._labeller.classes, self._optim
        with seeded(backbone, self._seed):
            model = coop(backbone, classes, self._layout, meta_net=False)
        objective = SwapObjective(model, self._lam, self._swap, optim.max_epoch)
        epochs = self._swap.epochs(labels.selections(), optim.max_epoch, len(kept))
        optimiser, batches = optim.optimiser(model.learner.parameters()), self._batches
        if self._pool:
            check_pool(self._pool, objective)
            batches = pooled(batches, epochs, backbone, self._augment, self._pool)
        for _ in fit(objective, optimiser, optim.rate, batches.load(enumerate(epochs))):
            pass
        return Classifier(classes, backbone, checkpoint=LearnedPrompt.of(model))
