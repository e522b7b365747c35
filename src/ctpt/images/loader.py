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

Loaded = ViewPlan | ImageError


@dataclass(frozen=True)
class ReadAhead:
    """Images that are answered all at once, so that a generator of them may fill batches too."""

    images: Images

    def __iter__(self) -> Iterator[ImageSource]:
        return iter(as_sources(self.images))

    def __length_hint__(self) -> int:
        return length_hint(as_sources(self.images))


def load_batches(
    images: Images, maker: ViewMaker, size: int, as_stored: bool = False
) -> Iterator[list[Loaded]]:
    """Lists of up to `size` plans, in order, with an error in place of an unreadable image.

    A source of unknown length may be live, and may even wait for our answer. It is therefore
    asked for an image only when the one before has been answered.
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
    return _full_batches(sources, load, size)


def may_be_live(sources: Iterable[object]) -> bool:
    return not (isinstance(sources, ReadAhead) or length_hint(sources))


def _full_batches(
    sources: Iterable[ImageSource], load: Callable[[ImageSource], Loaded], size: int
) -> Iterator[list[Loaded]]:
    pending: deque[Future[Loaded]] = deque()
    pool = ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1))
    try:
        for source in sources:
            pending.append(pool.submit(load, source))
            if not isinstance(source, str | os.PathLike | bytes):
                pending[-1].result()  # The caller may close or reuse it as soon as we move on.
            if len(pending) == 2 * size:
                yield [pending.popleft().result() for _ in range(size)]
        while pending:
            yield [pending.popleft().result() for _ in range(min(size, len(pending)))]
    finally:
        pool.shutdown(cancel_futures=True)
