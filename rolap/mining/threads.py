"""Running kernels on all cores. They release the GIL, so plain threads will do."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")


def thread_count() -> int:
    """Arrow's, which `pyarrow.set_cpu_count` and OMP_NUM_THREADS set."""
    return int(pa.cpu_count())


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """The results in order. Items that have not been started are dropped when the loop over them is left."""
    items = list(items)
    if len(items) < 2 or thread_count() < 2:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(thread_count())
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)


def spans(count: int, size: int) -> list[tuple[int, int]]:
    """The starts and ends of pieces of work. They don't depend on the thread count, so neither does a sum over them."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]
