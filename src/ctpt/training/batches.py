"""Training batches. Their order and their views are a function of the seed, epoch and sample."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ctpt import ranks
from ctpt.errors import ImageError
from ctpt.images.decode import decode
from ctpt.model.switches import fp32_by_default
from ctpt.split import Sample


class Batch(NamedTuple):
    epoch: int
    ends_epoch: bool
    size: int  # over all ranks
    views: Tensor  # uint8 [B, V, 3, S, S], or features [B, V, D], of this rank's share
    labels: Tensor  # [B]


@dataclass(frozen=True)
class _Order:
    epoch: int
    ends_epoch: bool
    size: int
    share: Sequence[tuple[int, Sample]]  # each with its place in the epoch's samples


@dataclass(frozen=True)
class Batches(Dataset):
    transform: Callable[[Image.Image], Tensor]
    size: int
    seed: int
    views: int = 1
    as_stored: bool = False

    def load(
        self, epochs: Iterable[tuple[int, Sequence[Sample]]], workers: int = 0
    ) -> Iterator[Batch]:
        """The batches of each numbered epoch in turn. As in Dassl, a partial one is dropped."""
        orders = (order for epoch, samples in epochs for order in self._orders(epoch, samples))
        # Python's default would run the user's script again, and import torch in every worker.
        start = "fork" if workers and sys.platform == "linux" else None
        for batch in DataLoader(
            self, None, sampler=orders, num_workers=workers, multiprocessing_context=start
        ):
            if isinstance(batch, ImageError):
                raise batch
            yield batch

    def _orders(self, epoch: int, samples: Sequence[Sample]) -> Iterator[_Order]:
        placed = list(enumerate(samples))
        Random(f"order {self.seed} {epoch}").shuffle(placed)
        count = max(1, len(placed) // self.size)
        for index in range(count):
            whole = placed[index * self.size : (index + 1) * self.size]
            share = ranks.share(whole)
            yield _Order(epoch, index == count - 1, len(whole), share)

    def __getitem__(self, order: _Order) -> Batch | ImageError:
        try:
            views = [
                self.views_of(path, Random(f"views {self.seed} {order.epoch} {place}"))
                for place, (path, _) in order.share
            ]
        except ImageError as error:
            return error  # raised in a worker, it would arrive as a traceback
        labels = torch.tensor([label for _, (_, label) in order.share], dtype=torch.int64)
        stacked = torch.stack(views) if views else torch.empty(0)
        return Batch(order.epoch, order.ends_epoch, order.size, stacked, labels)

    def views_of(self, image: Any, rng: Random) -> Tensor:
        return random_views(decode(image, self.as_stored), self.transform, self.views, rng)


def random_views(
    image: Image.Image, transform: Callable[[Image.Image], Tensor], count: int, rng: Random
) -> Tensor:
    """uint8 [count, 3, S, S]. torchvision's transforms draw from torch's global generator."""
    with torch.random.fork_rng(devices=[]), fp32_by_default:
        torch.default_generator.manual_seed(rng.getrandbits(63))
        return torch.stack([transform(image) for _ in range(count)])
