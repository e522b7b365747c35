"""The one way from image sources to view features: loading ahead, the cache and the fp32 retry."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from ctpt import ranks
from ctpt.errors import ImageError
from ctpt.images.cache import CacheKey, FeatureStore
from ctpt.images.decode import Images
from ctpt.images.loader import load_batches
from ctpt.images.views import ViewMaker, ViewPlan, render
from ctpt.model.backbone import Backbone
from ctpt.model.overflow import redo_overflows
from ctpt.model.transfer import download, upload
from ctpt.progress import progress
from ctpt.split import Split

_CROPS_AT_ONCE = 511  # of one image; at 224 pixels they take 0.3 GB

T = TypeVar("T")
U = TypeVar("U")
Writes = list[Callable[[], None]]


class Encoder:
    """With `raw_centre`, view 0 keeps the length that the image encoder gives it."""

    def __init__(
        self,
        backbone: Backbone,
        views: int = 1,
        augmix: bool = False,
        seed: int = 0,
        cache: Path | None = None,
        raw_centre: bool = False,
    ) -> None:
        if views == 1:  # nothing is random, so every seed shares one cache
            augmix, seed = False, 0
        self.backbone = backbone
        pixels = backbone.preprocessing
        self.maker = ViewMaker(pixels.size, views, augmix, seed, pixels.centre)
        self.images_per_pass = max(1, backbone.views_per_pass // views)
        self._raw_centre = raw_centre
        key = CacheKey(backbone.fingerprint, backbone.hardware.precision, views, augmix, seed)
        self._store = cache and FeatureStore.open(cache, key, backbone.name)

    def plans(
        self, images: Images, as_stored: bool = False
    ) -> Iterator[list[ViewPlan | ImageError]]:
        return load_batches(images, self.maker, self.images_per_pass, as_stored)

    def batches(
        self, images: Images, as_stored: bool = False
    ) -> Iterator[list[Tensor | ImageError]]:
        """Each image's unit view features [V, D] in fp32, or its error, a few images at a time."""
        return map(partial(map_readable, self.encode), self.plans(images, as_stored))

    def encode_on_all_ranks(self, images: Sequence[Any], as_stored: bool) -> list[Any]:
        """As `batches`, in one list on the CPU. The ranks share the work, and each gets all."""
        share = ranks.share(images)
        found = chain.from_iterable(self.batches(share, as_stored))
        bar = progress(found, "Encoding", total=len(share))
        parts = ranks.gather(
            [x if isinstance(x, ImageError) else x.to("cpu", copy=True) for x in bar]
        )
        return [parts[i % len(parts)][i // len(parts)] for i in range(len(images))]

    def encode(self, plans: Sequence[ViewPlan], writes: Writes | None = None) -> Tensor:
        """[B, V, D], from the cache where it has them.

        Writing to the cache waits for the device. Given `writes`, it is left there for the caller.
        """
        features = (
            self._cached(plans, self._store, writes) if self._store else self._computed(plans)
        )
        if self._raw_centre:  # view features, stored or not, have lost their length
            lengths = self._finite(_centre_lengths, plans)
            features = upload(features, lengths.device)
            features[:, 0] *= lengths
        return features

    def _cached(
        self, plans: Sequence[ViewPlan], store: FeatureStore, writes: Writes | None
    ) -> Tensor:
        stored = {plan.digest: store.get(plan.digest) for plan in plans}
        known = {digest: torch.from_numpy(x) for digest, x in stored.items() if x is not None}
        if missing := [plan for plan in plans if plan.digest not in known]:
            computed, digests = self._computed(missing), [plan.digest for plan in missing]
            write = partial(_write, store, digests, download(computed))
            if writes is None:
                write()
            else:
                writes.append(write)
            known = {digest: upload(x, computed.device) for digest, x in known.items()}
            known.update(zip(digests, computed, strict=True))
        return torch.stack([known[plan.digest] for plan in plans])

    def _computed(self, plans: Sequence[ViewPlan]) -> Tensor:
        return self._finite(view_features, plans)

    def _finite(
        self, compute: Callable[[Backbone, Sequence[ViewPlan]], Tensor], plans: Sequence[ViewPlan]
    ) -> Tensor:
        return redo_overflows(
            self.backbone, lambda backbone, part: compute(backbone, plans[part]), "An image feature"
        )


def _write(store: FeatureStore, digests: list[str], wait: Callable[[], Tensor]) -> None:
    for digest, features in zip(digests, wait().numpy(), strict=True):
        store.put(digest, features)


def view_features(backbone: Backbone, plans: Sequence[ViewPlan]) -> Tensor:
    """[B, V, D], on the device. Nothing is read back from there."""
    parts: list[Tensor] = []
    for start in range(0, max(1, len(plans[0].crops)), _CROPS_AT_ONCE):
        some = [plan.only(slice(start, start + _CROPS_AT_ONCE)) for plan in plans]
        features = backbone.view_features(
            render(some, backbone.hardware.device, backbone.views_per_pass)
        )
        parts.append(features[:, 1:] if parts else features)  # each part starts with the centre
    return torch.cat(parts, dim=1)


def _centre_lengths(backbone: Backbone, plans: Sequence[ViewPlan]) -> Tensor:
    centres = upload(torch.stack([plan.centre for plan in plans]), backbone.hardware.device)
    return backbone.image_features(centres, unit=False).norm(dim=-1, keepdim=True)


def readable_part(split: Split, backbone: Backbone) -> tuple[Split, list[ImageError]]:
    """The split without the images that cannot be read, and their errors."""
    plans = chain.from_iterable(Encoder(backbone).plans([path for path, _ in split.samples]))
    errors = {place: plan for place, plan in enumerate(plans) if isinstance(plan, ImageError)}
    if len(errors) == len(split.samples):
        raise ImageError(f"None of the {len(errors):,} images is readable. {errors[0]}")
    kept = [sample for place, sample in enumerate(split.samples) if place not in errors]
    return Split(split.classes, kept), list(errors.values())


def map_readable(
    compute: Callable[[list[T]], Iterable[U]], items: Sequence[T | ImageError]
) -> list[U | ImageError]:
    """Apply `compute` to all that are not errors at once, and leave the errors in their places."""
    readable = [item for item in items if not isinstance(item, ImageError)]
    results = iter(compute(readable) if readable else ())
    return [item if isinstance(item, ImageError) else next(results) for item in items]


def raising(items: Iterable[T | ImageError]) -> list[T]:
    """The items as a list, unless one is an error."""
    kept = []
    for item in items:
        if isinstance(item, ImageError):
            raise item
        kept.append(item)
    return kept
