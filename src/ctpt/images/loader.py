"""Decoding and planning in background threads, a bounded distance ahead of the model."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from operator import length_hint

from ctpt.errors import ImageError
from ctpt.images.decode import Images, ImageSource, as_sources, decode, image_error
from ctpt.images.views import ViewMaker, ViewPlan

MAX_THREADS = 16

type Loaded = ViewPlan | ImageError


@dataclass(frozen=True)
class ReadAhead:
    """Images that are answered all at once, so that a generator of them may fill batches too."""

    images: Images

    def __iter__(self) -> Iterator[ImageSource]:
        return iter(as_sources(self.images))

    def __length_hint__(self) -> int:
        return length_hint(as_sources(self.images))


def load_batches(
    images: Images, maker: ViewMaker, size: int, as_stored: bool = False, busy_cores: int = 0
) -> Iterator[list[Loaded]]:
    """Lists of up to `size` plans, in order, with an error in place of an unreadable image.

    A source of unknown length may be live, and may even wait for our answer. It is therefore
    asked for an image only when the one before has been answered. `busy_cores` are those
    that the caller computes on between batches.
    """

    def load(source: ImageSource) -> Loaded:
        try:
            return maker.plan(decode(source, as_stored, maker.needed_share))
        except ImageError as error:
            return error
        except MemoryError as error:
            return image_error(source, error)

    sources = as_sources(images)
    if may_be_live(sources):
        return ([load(source)] for source in sources)
    return _full_batches(sources, load, size, busy_cores)


def may_be_live(sources: Iterable[object]) -> bool:
    return not (isinstance(sources, ReadAhead) or length_hint(sources))


def _full_batches(
    sources: Iterable[ImageSource],
    load: Callable[[ImageSource], Loaded],
    size: int,
    busy_cores: int,
) -> Iterator[list[Loaded]]:
    pending: deque[Future[Loaded]] = deque()
    cores = os.cpu_count() or 1
    # With no core to spare, decoding stalls one of the model's threads, and the others wait for it.
    # Taking turns is then faster, if a batch gives every core an image.
    ahead = 0 if cores <= min(busy_cores, size, MAX_THREADS) else size
    pool = ThreadPoolExecutor(min(MAX_THREADS, cores))
    try:
        for source in sources:
            pending.append(pool.submit(load, source))
            if not isinstance(source, str | os.PathLike | bytes):
                pending[-1].result()  # The caller may close or reuse it as soon as we move on.
            if len(pending) == size + ahead:
                yield [pending.popleft().result() for _ in range(size)]
        while pending:
            yield [pending.popleft().result() for _ in range(min(size, len(pending)))]
    finally:
        pool.shutdown(cancel_futures=True)
