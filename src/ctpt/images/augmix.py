"""AugMix at TPT's strengths, on batches of 8-bit views. The operations follow PIL's."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
lazy from torchvision.transforms.v2 import functional  # takes a second, which one view need not pay

from ctpt.model.transfer import upload

CHAINS = 3
DEPTH = 3


class Step(NamedTuple):
    operation: str
    strength: float  # bits, a threshold, degrees, a slope or pixels


class Mix(NamedTuple):
    chains: list[list[Step]]
    weights: list[float]  # of the crop itself, then of each chain; they sum to 1


# It takes uint8 [N, 3, S, S], and a step for each image.
type Kernel = Callable[[Tensor, list[Step]], Tensor]

UNMIXED = Mix([[]] * CHAINS, [1.0, *[0.0] * CHAINS])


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


def apply_mixes(views: Tensor, mixes: Sequence[Mix], mixed: Tensor) -> None:
    """uint8 [N, 3, S, S] into the floats `mixed`, from 0 to 255."""
    chains = apply_chains(views, [mix.chains[i] for i in range(CHAINS) for mix in mixes])
    weights = _on_device(views, [mix.weights for mix in mixes])[..., None, None, None]
    torch.mul(views, weights[:, 0], out=mixed)
    for i, chain in enumerate(chains.split(len(views)), start=1):
        mixed.addcmul_(chain, weights[:, i])


def apply_chains(views: Tensor, chains: Sequence[list[Step]]) -> Tensor:
    """Chain i starts from view i modulo N. At each depth, one call serves a kind of operation."""
    # Results are appended to one tensor, because scattering bytes is slower than gathering them.
    images = views.new_empty(len(views) + sum(map(len, chains)), *views.shape[1:])
    images[: len(views)], used = views, len(views)
    latest = [i % len(views) for i in range(len(chains))]

    def gathered(members: Iterable[int]) -> Tensor:
        return images.index_select(0, _on_device(views, [latest[i] for i in members], torch.int64))

    for depth in range(DEPTH):
        for kernel, steps in _by_kernel(chains, depth).items():
            images[used : used + len(steps)] = kernel(gathered(steps), list(steps.values()))
            for i in steps:
                latest[i], used = used, used + 1
    return gathered(range(len(chains)))


def _by_kernel(chains: Sequence[list[Step]], depth: int) -> dict[Kernel, dict[int, Step]]:
    groups: dict[Kernel, dict[int, Step]] = defaultdict(dict)
    for i, chain in enumerate(chains):
        if depth < len(chain):
            step = chain[depth]
            kernel = _KERNELS[step.operation]
            if step.strength or kernel not in (_warp, _translate):  # a move by 0 changes nothing
                groups[kernel][i] = step
    return groups


def _on_device(images: Tensor, values: Sequence, dtype: torch.dtype = torch.float32) -> Tensor:
    return upload(torch.tensor(values, dtype=dtype), images.device)


def _strengths(images: Tensor, steps: list[Step], dtype: torch.dtype) -> Tensor:
    return _on_device(images, [step.strength for step in steps], dtype).view(-1, 1, 1, 1)


def _in_torchvision(name: str, images: Tensor, _: list[Step]) -> Tensor:
    return getattr(functional, name)(images)


def _posterize(images: Tensor, steps: list[Step]) -> Tensor:
    dropped = 8 - _strengths(images, steps, torch.uint8)
    return images >> dropped << dropped


def _solarize(images: Tensor, steps: list[Step]) -> Tensor:
    kept = (_strengths(images, steps, torch.int64) - 1).to(torch.uint8)
    return images ^ (images > kept).to(torch.uint8).mul_(255)


def _translate(images: Tensor, steps: list[Step]) -> Tensor:
    """By whole pixels, so each result is a window on the image with a black margin."""
    size, margin = images.shape[-1], int(max(abs(step.strength) for step in steps))
    shifts = [
        (step.strength, 0) if step.operation == "translate_y" else (0, step.strength)
        for step in steps
    ]
    corners = [(i, margin + down, margin + across) for i, (down, across) in enumerate(shifts)]
    image, top, left = _on_device(images, corners, torch.int64).T
    return F.pad(images, [margin] * 4).unfold(2, size, 1).unfold(3, size, 1)[image, :, top, left]


def _warp(images: Tensor, steps: list[Step]) -> Tensor:
    """PIL's bilinear affine transform: edges repeat inside the image, and outside it is black."""
    size = images.shape[-1]
    matrices = _on_device(images, [_matrix(step, size) for step in steps]).view(-1, 2, 3, 1, 1)
    centres = (torch.arange(size, device=images.device).float() + 0.5) * (2 / size)
    across, down, offset = matrices.unbind(2)
    # [N, 2, S, S], from -1 to 1 inside the image.
    grid = (across * centres + (offset * (2 / size) - 1)) + down * centres[:, None]
    warped = F.grid_sample(
        images.float(), grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False
    )
    inside = torch.maximum(*grid.abs_().split(1, dim=1)) <= 1
    # PIL truncates. The margin keeps a whole value whole despite fp32's error in the grid.
    return warped.add_(0.02).to(torch.uint8).mul_(inside.view(torch.uint8))


def _matrix(step: Step, size: int) -> tuple[float, ...]:
    """Where each output pixel is read from, as PIL's six affine coefficients."""
    amount = step.strength
    if step.operation == "rotate":
        cos, sin, centre = math.cos(math.radians(amount)), math.sin(math.radians(amount)), size / 2
        return cos, -sin, centre * (1 - cos + sin), sin, cos, centre * (1 - cos - sin)
    return (1, amount, 0, 0, 1, 0) if step.operation == "shear_x" else (1, 0, 0, amount, 1, 0)


_KERNELS: dict[str, Kernel] = {
    "autocontrast": partial(_in_torchvision, "autocontrast"),
    "equalize": partial(_in_torchvision, "equalize"),
    "posterize": _posterize,
    "solarize": _solarize,
    **dict.fromkeys(("rotate", "shear_x", "shear_y"), _warp),
    **dict.fromkeys(("translate_x", "translate_y"), _translate),
}
