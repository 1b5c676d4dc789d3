"""A long call of a library that takes no callback, made so that it can be stopped."""

import ctypes
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from threading import Thread
from typing import TypeVar

import numpy as np

from rolap.progress import Progress

T = TypeVar("T")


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
