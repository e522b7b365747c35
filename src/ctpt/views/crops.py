"""The centre crop, and torchvision's default random resized crop with a flip."""

import math
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as TF

AREA = (0.08, 1.0)
RATIO = (3 / 4, 4 / 3)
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
    return TF.center_crop(TF.resize(image, [size], InterpolationMode.BICUBIC), [size, size])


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
    views = []
    for top, left, height, width, flip in crops:
        view = TF.resized_crop(pixels, top, left, height, width, [size, size], antialias=True)
        views.append(view.flip(-1) if flip else view)
    return torch.stack(views)
