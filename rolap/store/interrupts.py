"""Ctrl-C may stop a write, but not the bookkeeping around it.

Python raises KeyboardInterrupt as soon as a long call has returned, which is just when a commit is being recorded. Half
of that record would leave a transaction open unseen, or an aggregate stale.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from traceback import walk_stack
from types import CodeType, FrameType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_RETRY_SECONDS = 0.01
_uninterrupted: set[CodeType] = set()


def uninterrupted(function: F) -> F:
    """Mark a function that runs whole under `deferring`. A context manager's block is no part of it."""
    _uninterrupted.add(function.__code__)
    return function


@contextlib.contextmanager
@uninterrupted
def deferring() -> Iterator[None]:
    """While this lasts, Ctrl-C waits for the `uninterrupted` functions."""
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual) or isinstance(usual, _Handler):
        yield
        return
    signal.signal(signal.SIGINT, ours := _Handler(usual))
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is ours:
            signal.signal(signal.SIGINT, usual)


@dataclass(eq=False)
class _Handler:
    usual: Callable[[int, FrameType | None], object]

    def __call__(self, number: int, frame: FrameType | None) -> None:
        is_between = frame and frame.f_globals is vars(contextlib)  # a block and its context manager's code
        if is_between or any(caller.f_code in _uninterrupted for caller, _ in walk_stack(frame)):
            threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number]).start()
        else:
            self.usual(number, frame)
