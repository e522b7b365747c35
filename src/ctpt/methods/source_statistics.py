"""Source statistics: the mean and variance of each token and channel, at each block's input."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ctpt import ranks
from ctpt.checks import check_format
from ctpt.errors import InputError
from ctpt.images.decode import Images
from ctpt.images.encoder import Encoder, raising
from ctpt.images.loader import ReadAhead
from ctpt.images.views import ViewPlan
from ctpt.model.backbone import Backbone
from ctpt.model.checkpoint import Checkpoint, tensors_digest
from ctpt.model.maple import Maple
from ctpt.model.overflow import redo_overflows
from ctpt.model.unpickle import load_inert
from ctpt.model.weights import save_tensors

FORMAT = 1


def default_path(checkpoint: Checkpoint) -> Path:
    return Path(checkpoint.path).with_name("statistics.pt")


@dataclass(frozen=True, eq=False)
class Statistics:
    means: Tensor  # [blocks, tokens, width]
    variances: Tensor  # the same, biased
    source: dict[str, Any]  # how they were made; empty for the authors' files

    @classmethod
    def compute(
        cls, model: Maple, images: Images, as_stored: bool, source: dict[str, Any]
    ) -> Statistics:
        """Over the centre crops of every rank's `images`, in one pass, in fp64."""
        sums, count = torch.zeros(2, *model.inputs_shape, dtype=torch.float64), torch.zeros(1)
        for batch in Encoder(model.backbone).plans(ReadAhead(images), as_stored):
            sums += _moments(model, raising(batch))
            count += len(batch)
        if not (seen := int(ranks.total(count))):
            raise InputError("Source statistics need at least one image.")
        means, squares = ranks.total(sums) / seen
        variances = (squares - means.square()).clamp(min=0)
        return cls(means.float(), variances.float(), source | {"images": seen})

    @classmethod
    def read(cls, path: Path, model: Maple) -> Statistics:
        """Our file, or the authors' `*means.pt`, which has `*vars.pt` beside it."""
        content, shape = load_inert(path), model.inputs_shape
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
        save_tensors(path, {"format": FORMAT, **tensors, "source": self.source})

    @property
    def digest(self) -> str:
        return tensors_digest({"means": self.means, "vars": self.variances})


def _moments(model: Maple, plans: list[ViewPlan]) -> Tensor:
    """The sums of the blocks' inputs and of their squares [2, blocks, tokens, width]."""
    views = torch.stack([plan.centre for plan in plans]).to(model.backbone.hardware.device)

    def compute(backbone: Backbone, _: slice) -> Tensor:
        inputs = model.on(backbone).with_block_inputs(views, model.inputs_shape[0])[1]
        sums = [torch.stack([x.sum(0), x.square().sum(0)]) for x in map(Tensor.double, inputs)]
        return torch.stack(sums, dim=1)[None]

    return redo_overflows(model.backbone, compute, "A statistic")[0].cpu()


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
