"""Training views that are encoded once. The image encoder is frozen, so epochs can share them."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import torch
from torch import Tensor

from ctpt import ranks
from ctpt.errors import InputError
from ctpt.files import json_digest
from ctpt.images.cache import CacheKey, FeatureStore
from ctpt.images.decode import decode
from ctpt.images.views import pixels_digest
from ctpt.model.backbone import Backbone
from ctpt.model.maple import Maple
from ctpt.model.overflow import redo_overflows
from ctpt.progress import progress
from ctpt.split import Sample
from ctpt.training.augment import Augment
from ctpt.training.batches import Batches, random_views
from ctpt.training.loop import Objective


@dataclass(frozen=True)
class PooledBatches(Batches):
    """Its batches hold features [B, V, D]: V different ones from each image's pool."""

    pools: dict[Any, Tensor] = field(default_factory=dict)

    def views_of(self, image: Any, rng: Random) -> Tensor:
        pool = self.pools[_key(image)]
        return pool[rng.sample(range(len(pool)), self.views)]


def check_pool(size: int, objective: Objective) -> None:
    if isinstance(objective.model, Maple):
        raise InputError("MaPLe's prompts change the image features, so it cannot use a pool.")
    if size < objective.views:
        raise InputError(
            f"A step takes {objective.views} views of an image, but the pool has {size}."
        )


def pooled(
    batches: Batches,
    epochs: Iterable[Sequence[Sample]],
    backbone: Backbone,
    augment: Augment,
    size: int,
    cache: Path | None = None,
) -> PooledBatches:
    """Encode `size` views of each image of these epochs. The ranks share the work."""
    images = {_key(image): image for samples in epochs for image, _ in samples}
    names = list(images)
    weights = f"{backbone.fingerprint}+{json_digest(asdict(augment))[:16]}"
    key = CacheKey(weights, backbone.hardware.precision, size, False, batches.seed)
    store = FeatureStore.open(cache, key, backbone.name) if cache else None
    share = progress(ranks.share(names), "Encoding views")
    found = {name: _pool(images[name], batches, backbone, size, store) for name in share}
    pools = {name: pool for part in ranks.gather(found) for name, pool in part.items()}
    return PooledBatches(**vars(batches), pools=pools)


def _pool(
    source: Any, batches: Batches, backbone: Backbone, size: int, store: FeatureStore | None
) -> Tensor:
    image = decode(source, batches.as_stored)
    digest = pixels_digest(image)
    if store and (known := store.get(digest)) is not None:
        return torch.from_numpy(known)
    views = random_views(image, batches.transform, size, Random(f"pool {batches.seed} {digest}"))
    views = views.to(backbone.hardware.device)
    features = redo_overflows(
        backbone, lambda model, part: model.image_features(views[part]), "An image feature"
    ).cpu()
    if store:
        store.put(digest, features.numpy())
    return features


def _key(image: Any) -> Any:
    return image if isinstance(image, str) else id(image)
