"""Source statistics: the mean and variance of each token and channel, at each block's input."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ctpt.checks import check_format
from ctpt.errors import ImageError, InputError
from ctpt.model.checkpoint import Checkpoint, tensors_digest
from ctpt.model.prompted import Maple
from ctpt.model.unpickle import load_inert
from ctpt.training.gradients import not_finite, sum_over_ranks
from ctpt.training.predict import map_views
from ctpt.training.saving import save

FORMAT = 1


def default_path(checkpoint: Checkpoint) -> Path:
    return checkpoint.path.with_name("statistics.pt")


def shape_for(model: Maple) -> list[int]:
    return [model.blocks, len(model.visual.positions) + model.layout.length, model.visual.width]


@dataclass(frozen=True, eq=False)
class Statistics:
    means: Tensor  # [blocks, tokens, width]
    variances: Tensor  # the same, biased
    source: dict[str, Any]  # how they were made; empty for the authors' files

    @classmethod
    def compute(
        cls, model: Maple, paths: Iterable[str], as_stored: bool, source: dict[str, Any]
    ) -> "Statistics":
        """Over the centre crops of every rank's `paths`, in one pass, in fp64."""
        hardware = model.clip.hardware
        sums = torch.zeros(2, *shape_for(model), dtype=torch.float64, device=hardware.device)

        def add(views: Tensor) -> list[None]:
            inputs: list[Tensor] = []
            model.image_features(views[:, 0], inputs)
            for block, x in enumerate(map(Tensor.double, inputs)):
                sums[:, block] += torch.stack([x.sum(0), x.square().sum(0)])
            return [None] * len(views)

        count = torch.zeros(1)
        for outcome in map_views(add, model.clip, paths, as_stored):
            if isinstance(outcome, ImageError):
                raise outcome
            count += 1
        images = int(sum_over_ranks(count))
        means, squares = sum_over_ranks(sums).cpu() / images
        if not squares.isfinite().all():
            raise not_finite("A statistic", hardware)
        variances = (squares - means.square()).clamp(min=0)
        return cls(means.float(), variances.float(), source | {"images": images})

    @classmethod
    def read(cls, path: Path, model: Maple) -> "Statistics":
        """Our file, or the authors' `*means.pt`, which has `*vars.pt` beside it."""
        content, shape = load_inert(path), shape_for(model)
        if isinstance(content, Tensor):
            stem, found, rest = path.name.rpartition("means")
            if not found:
                raise InputError(f"{path} is a bare tensor. Give the authors' *_means.pt file.")
            other = path.with_name(f"{stem}vars{rest}")
            return cls(
                _checked(content, path, shape), _checked(load_inert(other), other, shape), {}
            )
        check_format(path, content.get("format") if isinstance(content, dict) else None, FORMAT)
        means, variances = (_checked(content.get(key), path, shape) for key in ("means", "vars"))
        return cls(means, variances, content.get("source", {}))

    def write(self, path: Path) -> None:
        tensors = {"means": self.means, "vars": self.variances}
        save(path, {"format": FORMAT, **tensors, "source": self.source})

    @property
    def digest(self) -> str:
        return tensors_digest({"means": self.means, "vars": self.variances})


def _checked(values: object, path: Path, shape: list[int]) -> Tensor:
    if not isinstance(values, Tensor):
        raise InputError(f"{path} holds no source statistics. `ctpt stats` computes them.")
    if [n for n in values.shape if n > 1] != [n for n in shape if n > 1]:
        raise InputError(
            f"{path} holds statistics of shape {list(values.shape)}; this backbone and checkpoint "
            f"need {shape}."
        )
    if not values.isfinite().all():
        raise InputError(f"{path} holds NaN or infinity.")
    return values.float().reshape(shape)
