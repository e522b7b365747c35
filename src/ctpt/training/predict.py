"""Predictions of a prompted model, from image files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from torch import Tensor

from ctpt import ranks
from ctpt.errors import ImageError
from ctpt.images.loader import load_batches
from ctpt.images.views import ViewMaker, ViewPlan, render
from ctpt.methods.losses import atfd
from ctpt.model.clip import Clip
from ctpt.model.prompted import PromptedClip
from ctpt.prediction import Prediction, from_log_probs
from ctpt.split import Sample
from ctpt.training.gradients import not_finite

T = TypeVar("T")


def map_views(
    compute: Callable[[Tensor], Iterable[T]],
    clip: Clip,
    paths: Iterable[str],
    as_stored: bool,
    maker: ViewMaker | None = None,
) -> Iterator[T | ImageError]:
    """Each image's result, where `compute` takes the views [B, V, 3, S, S] of several images.

    Without a `maker`, the one view is the centre crop.
    """
    maker = maker or ViewMaker(clip.resolution, 1, False, 0)
    device, at_once = clip.hardware.device, clip.views_per_pass
    for batch in load_batches(paths, maker, max(1, at_once // maker.views), as_stored):
        with clip.hardware.isolated():
            plans = [plan for plan in batch if isinstance(plan, ViewPlan)]
            results = iter(list(compute(render(plans, device, at_once))) if plans else [])
        for item in batch:
            yield item if isinstance(item, ImageError) else next(results)


def predictions(model: PromptedClip, features: Tensor, classes: Tensor) -> list[Prediction]:
    """For image features [B, D] and their class features."""
    log_probs = model.logits(features, classes).log_softmax(-1).cpu()
    if not log_probs.isfinite().all():
        raise not_finite("A prediction", model.clip.hardware)
    return from_log_probs(model.classes, log_probs, atfd(classes).expand(len(features)))


def predict(
    model: PromptedClip, paths: Iterable[str], as_stored: bool = False
) -> Iterator[Prediction | ImageError]:
    """With the prompts as they are. The class features are computed once, if all share them."""
    shared = None

    def compute(views: Tensor) -> Iterator[Prediction]:
        nonlocal shared
        for features in model.image_features(views[:, 0]).split(model.images_per_graph):
            if shared is None or model.conditional:
                shared = model.class_features(features)
            yield from predictions(model, features, shared)

    return map_views(compute, model.clip, paths, as_stored)


def accuracy(model: PromptedClip, samples: Sequence[Sample], as_stored: bool) -> float:
    """In percent. The ranks share the work."""
    share, hits = samples[ranks.rank() :: ranks.count()], 0
    answers = predict(model, [path for path, _ in share], as_stored)
    for answer, (_, label) in zip(answers, share, strict=True):
        if isinstance(answer, ImageError):
            raise answer
        hits += answer.index == label
    return 100 * sum(ranks.gather(hits)) / len(samples)
