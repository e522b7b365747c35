"""Decoding and planning in background threads, a bounded distance ahead of the model."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from PIL import Image

from ctpt.errors import ImageError
from ctpt.images.decode import ImageSource, decode
from ctpt.images.views import ViewMaker, ViewPlan

MAX_THREADS = 16


def load_batches(
    images: Iterable[ImageSource], maker: ViewMaker, size: int, as_stored: bool = False
) -> Iterator[list[ViewPlan | ImageError]]:
    """Lists of up to `size` plans, in order, with an error in place of an unreadable image."""

    def load(source: ImageSource) -> ViewPlan | ImageError:
        try:
            return maker.plan(decode(source, as_stored))
        except ImageError as error:
            return error

    pending: deque[Future[ViewPlan | ImageError]] = deque()
    pool = ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1))
    try:
        for source in images:
            pending.append(pool.submit(load, source))
            if isinstance(source, Image.Image):
                pending[-1].result()  # the caller may close or reuse it as soon as we move on
            if len(pending) == 2 * size:
                yield [pending.popleft().result() for _ in range(size)]
        while pending:
            yield [pending.popleft().result() for _ in range(min(size, len(pending)))]
    finally:
        pool.shutdown(cancel_futures=True)
