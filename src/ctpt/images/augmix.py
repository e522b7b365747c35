"""AugMix at TPT's strengths, on batches of 8-bit views. The operations follow PIL's."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt.model.transfer import upload

CHAINS = 3
DEPTH = 3


class Step(NamedTuple):
    operation: str
    strength: float  # bits, a threshold, degrees, a slope or pixels


class Mix(NamedTuple):
    chains: list[list[Step]]
    weights: list[float]  # of the crop itself, then of each chain; they sum to 1


def draw_mix(rng: Random, size: int) -> Mix:
    chains = [[draw_step(rng, size) for _ in range(rng.randint(1, DEPTH))] for _ in range(CHAINS)]
    shares = [rng.expovariate(1) for _ in chains]  # normalised, these are Dirichlet(1, 1, 1)
    own = rng.random()
    return Mix(chains, [own, *((1 - own) * share / sum(shares) for share in shares)])


def draw_step(rng: Random, size: int) -> Step:
    level, sign = rng.uniform(0.1, 1), rng.choice((-1, 1))
    shear, shift = sign * 0.03 * level, sign * int(level * size / 30)
    strengths = {
        "autocontrast": 0,
        "equalize": 0,
        "posterize": 4,
        "solarize": 256 - int(25.6 * level),
        "rotate": sign * int(3 * level),
        "shear_x": shear,
        "shear_y": shear,
        "translate_x": shift,
        "translate_y": shift,
    }
    return Step(*rng.choice(list(strengths.items())))


def apply_mixes(views: Tensor, mixes: Sequence[Mix]) -> Tensor:
    """uint8 [N, 3, S, S] -> float [N, 3, S, S], from 0 to 255."""
    chains = [chain for mix in mixes for chain in mix.chains]
    images = views.repeat_interleave(CHAINS, dim=0)
    for depth in range(DEPTH):
        apply_steps(
            images, {i: chain[depth] for i, chain in enumerate(chains) if depth < len(chain)}
        )
    weights = _on_device(views, [mix.weights for mix in mixes])[..., None, None, None]
    mixed = views * weights[:, 0]
    for i, chain in enumerate(images.unflatten(0, (-1, CHAINS)).unbind(1), start=1):
        mixed.addcmul_(chain, weights[:, i])
    return mixed


def apply_steps(images: Tensor, steps: dict[int, Step]) -> None:
    """Apply `steps[i]` to `images[i]` in place, with one call for each kind of operation."""
    groups = defaultdict(list)
    for i, step in steps.items():
        if step.strength or _KERNELS[step.operation] is not _warp:  # a warp by 0 changes nothing
            groups[_KERNELS[step.operation]].append(i)
    for kernel, members in groups.items():
        index = _on_device(images, members, torch.int64)
        images.index_copy_(
            0, index, kernel(images.index_select(0, index), [steps[i] for i in members])
        )


def _on_device(images: Tensor, values: Sequence, dtype: torch.dtype = torch.float32) -> Tensor:
    return upload(torch.tensor(values, dtype=dtype), images.device)


def _strengths(images: Tensor, steps: list[Step], dtype: torch.dtype) -> Tensor:
    return _on_device(images, [step.strength for step in steps], dtype).view(-1, 1, 1, 1)


def _in_torchvision(name: str, images: Tensor, _: list[Step]) -> Tensor:
    from torchvision.transforms.v2 import functional  # takes a second, which one view need not pay

    return getattr(functional, name)(images)


def _posterize(images: Tensor, steps: list[Step]) -> Tensor:
    dropped = 8 - _strengths(images, steps, torch.uint8)
    return images >> dropped << dropped


def _solarize(images: Tensor, steps: list[Step]) -> Tensor:
    kept = (_strengths(images, steps, torch.int64) - 1).to(torch.uint8)
    return images ^ (images > kept).to(torch.uint8).mul_(255)


def _warp(images: Tensor, steps: list[Step]) -> Tensor:
    """PIL's bilinear affine transform: edges repeat inside the image, and outside it is black."""
    size = images.shape[-1]
    matrices = _on_device(images, [_matrix(step, size) for step in steps]).view(-1, 2, 3, 1, 1)
    centres = torch.arange(size, device=images.device) + 0.5
    across, down, offset = matrices.unbind(2)
    source = (across * centres + offset) + down * centres[:, None]  # [N, 2, S, S], in pixels
    inside = ((source >= 0) & (source < size)).all(1, keepdim=True)
    grid = source.mul_(2 / size).sub_(1).permute(0, 2, 3, 1)
    warped = F.grid_sample(images.float(), grid, padding_mode="border", align_corners=False)
    # PIL truncates. The margin keeps a whole value whole despite fp32's error in the grid.
    return warped.add_(0.02).to(torch.uint8).mul_(inside)


def _matrix(step: Step, size: int) -> tuple[float, ...]:
    """Where each output pixel is read from, as PIL's six affine coefficients."""
    amount = step.strength
    if step.operation == "rotate":
        cos, sin, centre = math.cos(math.radians(amount)), math.sin(math.radians(amount)), size / 2
        return cos, -sin, centre * (1 - cos + sin), sin, cos, centre * (1 - cos - sin)
    return {
        "shear_x": (1, amount, 0, 0, 1, 0),
        "shear_y": (1, 0, 0, amount, 1, 0),
        "translate_x": (1, 0, amount, 0, 1, 0),
        "translate_y": (1, 0, 0, 0, 1, amount),
    }[step.operation]


_KERNELS: dict[str, Callable[[Tensor, list[Step]], Tensor]] = {
    "autocontrast": partial(_in_torchvision, "autocontrast"),
    "equalize": partial(_in_torchvision, "equalize"),
    "posterize": _posterize,
    "solarize": _solarize,
    **dict.fromkeys(("rotate", "shear_x", "shear_y", "translate_x", "translate_y"), _warp),
}
