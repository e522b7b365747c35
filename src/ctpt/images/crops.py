"""The centre crop, and torchvision's default random resized crop with a flip."""

import math
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ctpt.model.transfer import upload

AREA = (0.08, 1.0)
RATIO = (3 / 4, 4 / 3)
_VALUES_AT_ONCE = 1 << 26
_LONGEST = 32  # in lengths of the shorter side: the rest of a panorama is cut before resizing


class Crop(NamedTuple):
    top: int
    left: int
    height: int
    width: int
    flip: bool


def centre_crop(image: Image.Image, size: int) -> Image.Image:
    """CLIP's own preprocessing. It stays in PIL, so that view 0 is the authors' to the bit."""
    x, y = (max(0, side - _LONGEST * min(image.size)) // 2 for side in image.size)
    if x or y:
        image = image.crop((x, y, image.width - x, image.height - y))
    # torchvision's arithmetic, without the second that importing it takes.
    width, height = (int(size * side / min(image.size)) for side in image.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    resized = image.resize((width, height), Image.Resampling.BICUBIC)
    return resized.crop((left, top, left + size, top + size))


def draw_crop(rng: Random, height: int, width: int) -> Crop:
    flip = rng.random() < 0.5
    for _ in range(10):
        area = height * width * rng.uniform(*AREA)
        ratio = math.exp(rng.uniform(math.log(RATIO[0]), math.log(RATIO[1])))
        h, w = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < h <= height and 0 < w <= width:
            return Crop(rng.randint(0, height - h), rng.randint(0, width - w), h, w, flip)
    h, w = min(height, round(width / RATIO[0])), min(width, round(height * RATIO[1]))
    return Crop((height - h) // 2, (width - w) // 2, h, w, flip)


def apply_crops(pixels: Tensor, crops: Sequence[Crop], size: int) -> Tensor:
    """uint8 [3, H, W] -> uint8 [len(crops), 3, size, size], bilinear with antialiasing."""
    # A CPU has a fast 8-bit kernel. On a GPU, a call for each crop would cost more than the work.
    return (crop_each if pixels.device.type == "cpu" else crop_together)(pixels, crops, size)


def crop_each(pixels: Tensor, crops: Sequence[Crop], size: int) -> Tensor:
    views = []
    for top, left, height, width, flip in crops:
        part = pixels[None, :, top : top + height, left : left + width]
        view = F.interpolate(part, (size, size), mode="bilinear", antialias=True)[0]
        views.append(view.flip(-1) if flip else view)
    return torch.stack(views)


def crop_together(pixels: Tensor, crops: Sequence[Crop], size: int) -> Tensor:
    """Each crop is two sparse products: PIL's pass across, and its pass down."""
    _, height, width = pixels.shape
    columns = pixels.permute(2, 1, 0).float().reshape(width, height * 3)
    at_once, views = max(1, _VALUES_AT_ONCE // (size * height * 3)), []
    for start in range(0, len(crops), at_once):
        part = crops[start : start + at_once]
        top, left, tall, wide, flip = upload(torch.tensor(part), pixels.device).T
        across = _resample(columns, left, wide, max(crop.width for crop in part), size, flip)
        rows = across.view(len(part), size, height, 3).transpose(1, 2).reshape(-1, size * 3)
        top = top + height * torch.arange(len(part), device=pixels.device)
        down = _resample(rows, top, tall, max(crop.height for crop in part), size, 0 * flip)
        views.append(down.view(len(part), size, size, 3).permute(0, 3, 1, 2).to(torch.uint8))
    return torch.cat(views).contiguous()


def _resample(
    lines: Tensor, start: Tensor, length: Tensor, longest: int, size: int, flip: Tensor
) -> Tensor:
    """Resize N runs of `lines` [L, X] to `size` lines each, and round: [N * size, X]."""
    start, length, flip = (x[:, None, None] for x in (start, length, flip))
    places = torch.arange(size, device=lines.device)[:, None] + 0.5
    centres = torch.where(flip == 1, size - places, places) * (length / size)  # [N, size, 1]
    reach = (length / size).clamp(min=1)
    taps = torch.arange(math.ceil(2 * max(1, longest / size)) + 1, device=lines.device)
    sources = (centres - reach + 0.5).long().clamp(min=0) + taps  # [N, size, taps]
    weights = (1 - (sources + 0.5 - centres).abs() / reach).clamp(min=0) * (sources < length)
    weights = (weights / weights.sum(-1, keepdim=True)).flatten(0, 1)
    indices = (start + sources.minimum(length - 1)).flatten(0, 1)
    return (
        F.embedding_bag(indices, lines, mode="sum", per_sample_weights=weights).add_(0.5).floor_()
    )
