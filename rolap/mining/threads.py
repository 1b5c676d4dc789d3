"""Running kernels on all cores, and a library's long call so that it can be stopped. Both release the GIL."""

import ctypes
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from threading import Thread
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from threadpoolctl import ThreadpoolController

from rolap.progress import Progress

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


def one_thread() -> Any:
    """A context in which BLAS and OpenMP use one thread. With more, their sums would depend on how many."""
    return _thread_pools(frozenset({"scipy.linalg", "sklearn"} & sys.modules.keys())).limit(limits=1)


@cache
def _thread_pools(libraries: frozenset[str]) -> ThreadpoolController:
    """Finding them takes longer than fitting a small table. Each of the libraries brings its own."""
    return ThreadpoolController()


def spans(count: int, size: int) -> list[tuple[int, int]]:
    """The starts and ends of pieces of work. They don't depend on the thread count, so neither does a sum over them."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def in_pieces(work: Callable[[int, int], R], count: int, size: int, progress: Progress, step: str) -> list[R]:
    """What `work(first, last)` returns for each span."""
    pieces, results = spans(count, max(size, 1)), []
    for result in in_parallel(lambda span: work(*span), pieces):
        results.append(result)
        progress(step, len(results) / len(pieces))
    return results


class _Abandoned(BaseException):
    """Nobody waits for the call any more."""


def stoppably(call: Callable[[], T], step: str, progress: Progress) -> T:
    """It runs on a thread of its own. If `progress` raises meanwhile, the call ends at its next line of Python."""
    outcome: Future[T] = Future()

    def run() -> None:
        with suppress(_Abandoned), np.errstate(all="ignore"):
            try:
                outcome.set_result(call())
            except Exception as error:
                outcome.set_exception(error)

    worker = Thread(target=run, daemon=True)
    worker.start()
    try:
        while not wait([outcome], timeout=0.1).done:
            progress(step, 0)
    finally:
        if not outcome.done():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(worker.ident or 0), ctypes.py_object(_Abandoned))
    return outcome.result()
