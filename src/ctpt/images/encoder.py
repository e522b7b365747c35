"""The one way from image sources to view features: loading ahead, the cache and the fp32 retry."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ctpt import ranks
from ctpt.errors import ImageError
from ctpt.images.cache import CacheKey, FeatureStore
from ctpt.images.decode import Images, as_sources
from ctpt.images.loader import Loaded, load_batches, may_be_live
from ctpt.images.views import ViewMaker, ViewPlan, render
from ctpt.model.backbone import Backbone
from ctpt.model.overflow import queue
from ctpt.model.transfer import download, upload
from ctpt.progress import progress
from ctpt.split import Split

_CROPS_AT_ONCE = 511  # of one image; at 224 pixels they take 0.3 GB

type Writes = list[Callable[[], None]]
# [B, V, D], and whether this is the fp32 retry -> [B, ...].
type Then = Callable[[Tensor, bool], Tensor]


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
        self._cache = cache
        self._stores: dict[Backbone, FeatureStore] = {}  # The fp32 retry has one of its own.

    def plans(self, images: Images, as_stored: bool = False) -> Iterator[list[Loaded]]:
        busy = 0 if self.backbone.hardware.queues else torch.get_num_threads()
        return load_batches(images, self.maker, self.images_per_pass, as_stored, busy)

    def batches(
        self,
        images: Images,
        as_stored: bool = False,
        then: Then = lambda features, _: features,
        what: str = "An image feature",
    ) -> Iterator[list[Tensor | ImageError]]:
        """Each image's unit view features [V, D], or its error, a few images at a time.

        They are in fp32 on the CPU. `then` turns them into other results before they leave the
        device, and `what` names those in an error.
        """
        sources = as_sources(images)
        queued = (self._queue(batch, then, what) for batch in self.plans(sources, as_stored))
        ahead = self.backbone.hardware.queues and not may_be_live(sources)
        return (wait() for wait in (_one_ahead(queued) if ahead else queued))

    def encode_on_all_ranks(self, images: Sequence[Any], as_stored: bool) -> list[Any]:
        """As `batches`, in one list. The ranks share the work, and each gets all."""
        share = ranks.share(images)
        found = chain.from_iterable(self.batches(share, as_stored))
        bar = progress(found, "Encoding", total=len(share))
        parts = ranks.gather([x if isinstance(x, ImageError) else x.clone() for x in bar])
        return [parts[i % len(parts)][i // len(parts)] for i in range(len(images))]

    def _queue(
        self, batch: list[Loaded], then: Then, what: str
    ) -> Callable[[], list[Tensor | ImageError]]:
        """Start on the readable images. The call that is returned waits for their results."""
        plans = [plan for plan in batch if isinstance(plan, ViewPlan)]
        writes: Writes = []  # to the cache, put off because each would wait for the device

        def compute(backbone: Backbone, part: slice) -> Tensor:
            return then(self._encode(backbone, plans[part], writes), backbone is not self.backbone)

        def results(_: list[ViewPlan]) -> Tensor:
            try:
                return wait()
            finally:
                for write in writes:
                    write()

        if plans:
            wait = queue(self.backbone, compute, what)
        return partial(map_readable, results, batch)

    def _encode(self, backbone: Backbone, plans: Sequence[ViewPlan], writes: Writes) -> Tensor:
        if self._cache:
            features = _cached(backbone, plans, self._store(backbone, self._cache), writes)
        else:
            features = view_features(backbone, plans)
        if self._raw_centre:  # view features, stored or not, have lost their length
            features = upload(features, backbone.hardware.device)
            features[:, 0] *= _centre_lengths(backbone, plans)
        return features

    def _store(self, backbone: Backbone, cache: Path) -> FeatureStore:
        if backbone not in self._stores:
            views = (self.maker.views, self.maker.augmix, self.maker.seed)
            key = CacheKey(backbone.fingerprint, backbone.hardware.precision, *views)
            self._stores[backbone] = FeatureStore.open(cache, key, backbone.name)
        return self._stores[backbone]


def _one_ahead[T](items: Iterable[T]) -> Iterator[T]:
    """Each item only once the next has been made, so that the device always has work."""
    held: list[T] = []
    for item in items:
        yield from held
        held = [item]
    yield from held


def _cached(
    backbone: Backbone, plans: Sequence[ViewPlan], store: FeatureStore, writes: Writes
) -> Tensor:
    stored = {plan.digest: store.get(plan.digest) for plan in plans}
    known = {digest: torch.from_numpy(x) for digest, x in stored.items() if x is not None}
    if missing := [plan for plan in plans if plan.digest not in known]:
        computed, digests = view_features(backbone, missing), [plan.digest for plan in missing]
        writes.append(partial(_write, store, digests, download(computed)))
        known = {digest: upload(x, computed.device) for digest, x in known.items()}
        known.update(zip(digests, computed, strict=True))
    return torch.stack([known[plan.digest] for plan in plans])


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


def map_readable[T, U](
    compute: Callable[[list[T]], Iterable[U]], items: Sequence[T | ImageError]
) -> list[U | ImageError]:
    """Apply `compute` to all that are not errors at once, and leave the errors in their places."""
    readable = [item for item in items if not isinstance(item, ImageError)]
    results = iter(compute(readable) if readable else ())
    return [item if isinstance(item, ImageError) else next(results) for item in items]


def raising[T](items: Iterable[T | ImageError]) -> list[T]:
    """The items as a list, unless one is an error."""
    kept = []
    for item in items:
        if isinstance(item, ImageError):
            raise item
        kept.append(item)
    return kept
