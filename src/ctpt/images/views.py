"""An image's views: planned on the CPU from the seed and its pixels, rendered on any device."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ctpt.images.augmix import UNMIXED, Mix, apply_mixes, draw_mix
from ctpt.images.crops import AREA, RATIO, Crop, apply_crops, centre_crop, draw_crop
from ctpt.model.transfer import upload

_FEWEST_MIXED = 16  # With fewer views at once, the calls cost more than the work.


@dataclass(frozen=True)
class ViewPlan:
    """All that is needed to render one image's views, with no randomness left."""

    digest: str  # of the decoded pixels
    centre: Tensor  # uint8 [3, S, S]
    pixels: Tensor | None  # uint8 [3, H, W], kept only if there are crops
    crops: list[Crop]
    mixes: list[Mix]  # one for each crop, or none

    def only(self, part: slice) -> ViewPlan:
        """The centre, and that part of the crops."""
        return replace(self, crops=self.crops[part], mixes=self.mixes[part])


def render(plans: Sequence[ViewPlan], device: torch.device, at_once: int) -> Tensor:
    """[B, V, 3, S, S], from 0 to 255. View 0 is the centre crop. AugMix takes `at_once` views."""
    centres = upload(torch.stack([plan.centre for plan in plans]), device)[:, None]
    parts = []
    for plan, centre in zip(plans, centres, strict=True):
        parts.append(centre)
        if plan.pixels is not None:
            parts.append(apply_crops(upload(plan.pixels, device), plan.crops, centres.shape[-1]))
    views = torch.cat(parts).contiguous()
    if not plans[0].mixes:
        return views.float().unflatten(0, (len(plans), -1))
    mixes = [mix for plan in plans for mix in (UNMIXED, *plan.mixes)]
    mixed = torch.empty_like(views, dtype=torch.float32)
    at_once = max(at_once, _FEWEST_MIXED)
    for start in range(0, len(mixes), at_once):
        part = slice(start, start + at_once)
        apply_mixes(views[part], mixes[part], mixed[part])
    return mixed.unflatten(0, (len(plans), -1))


@dataclass(frozen=True)
class ViewMaker:
    size: int
    views: int
    augmix: bool
    seed: int
    centre: Callable[[Image.Image], Tensor] | None = None  # a backbone's own; `None` is CLIP's

    def needed_share(self, width: int, height: int) -> float:
        """Of each side, so that even the smallest crop is not enlarged."""
        smallest = math.sqrt(width * height * AREA[0] * RATIO[0]) if self.views > 1 else math.inf
        return self.size / min(width, height, smallest)

    def centre_view(self, image: Image.Image) -> Tensor:
        """uint8 [3, S, S]."""
        return (
            self.centre(image) if self.centre else _tensor(np.array(centre_crop(image, self.size)))
        )

    def plan(self, image: Image.Image) -> ViewPlan:
        centre = self.centre_view(image)
        pixels = np.array(image)
        digest = pixels_digest(pixels)
        if self.views == 1:
            return ViewPlan(digest, centre, None, [], [])
        key = f"{self.seed} {digest}"
        # Two streams, so that the crops are the same with AugMix and without it.
        for_crops, for_mixes = Random(f"crops {key}"), Random(f"mixes {key}")
        crops = [draw_crop(for_crops, image.height, image.width) for _ in range(self.views - 1)]
        mixes = [draw_mix(for_mixes, self.size) for _ in crops if self.augmix]
        return ViewPlan(digest, centre, _tensor(pixels), crops, mixes)


def pixels_digest(image: Image.Image | np.ndarray) -> str:
    pixels = np.asarray(image)
    return f"{hashlib.sha256(pixels.data).hexdigest()}-{pixels.shape[1]}"


def _tensor(pixels: np.ndarray) -> Tensor:
    return torch.from_numpy(pixels).permute(2, 0, 1)
