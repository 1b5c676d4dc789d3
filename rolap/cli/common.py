"""What the commands share: opening the warehouse, and talking to the user."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from threading import Thread, current_thread, main_thread
from typing import Any, TypeVar

import click

import rolap
from rolap.errors import is_interrupt
from rolap.explore.text import harmless
from rolap.progress import Progress, silent

F = TypeVar("F", bound=Callable[..., Any])

_PATIENCE_SECONDS = 0.5


def warehouse_argument(command: F) -> F:
    """Add the argument DB and the option --wait, which the command receives as `path` and `wait`."""
    wait = click.option(
        "--wait",
        type=click.FloatRange(min=0),
        default=0,
        metavar="SECONDS",
        help="How long to wait if another process holds DB.",
    )
    return click.argument("path", metavar="DB", type=click.Path(path_type=Path))(wait(command))


@contextmanager
def open_warehouse(
    path: Path, wait: float, read_only: bool = False, must_exist: bool = True
) -> Iterator[rolap.Warehouse]:
    """Connect for the length of a command. With `must_exist`, a mistyped name is an error and not a new file."""
    from rolap.store.database import opened

    file = None if str(path) == ":memory:" else path.expanduser().resolve()
    if must_exist and not (file and file.exists()):
        raise rolap.OpenError(f"There is no file {path}.")
    # DuckDB opens the file on one core while Python imports the engine on another; connect() then finds it open.
    engine = Thread(target=import_module, args=["rolap.warehouse"])
    engine.start()
    try:
        with opened(file, read_only, wait, {}) if file else nullcontext():
            engine.join()
            db = rolap.connect(file, read_only=read_only)
    finally:
        engine.join()
    with db, interruptible(db):
        yield db


@contextmanager
def interruptible(db: rolap.Warehouse) -> Iterator[None]:
    """Let Ctrl-C stop a statement at once. Python's handler waits for DuckDB to look up, which may take minutes."""
    if current_thread() is not main_thread() or os.name != "posix":
        yield
        return
    signals, doorbell = os.pipe()
    os.set_blocking(doorbell, False)

    def watch() -> None:
        while numbers := os.read(signals, 64):
            if signal.SIGINT in numbers:
                db.interrupt()

    watcher = Thread(target=watch, daemon=True)
    watcher.start()
    previous = signal.set_wakeup_fd(doorbell)
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        os.close(doorbell)
        watcher.join()
        os.close(signals)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on stderr that is gone when the work ends. Logs and pipes get nothing."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import console, progress

    step = progress.TextColumn("{task.description}", markup=False)
    columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn(), step
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda step, done: bar.update(task, description=harmless(step), completed=done)


@contextmanager
def progress_bar_if_slow() -> Iterator[Progress]:
    """A bar that appears only once work has gone on for a while. It hears nothing after the block."""
    shown_from, bars = time.monotonic() + _PATIENCE_SECONDS, list[Progress]()
    with ExitStack() as stack:

        def tell_bar(step: str, done: float) -> None:
            if not bars and time.monotonic() > shown_from:
                bars.append(stack.enter_context(progress_bar()))
            for bar in bars:
                bar(step, done)

        try:
            yield tell_bar
        finally:
            bars[:] = [silent]


def tell(text: object, dim: bool = False) -> None:
    """Say something that is not a result."""
    click.secho(harmless(str(text), keep="\n\t"), err=True, dim=dim or None, reset=dim)


def show(text: object, failed: bool = False) -> None:
    """Print a result. If it tells of a failure, end with status 1, even if nobody reads it."""
    try:
        click.echo(harmless(str(text), keep="\n\t"))
    finally:
        if failed:
            sys.exit(1)


def explain_error(error: Exception) -> str:
    """An error as a sentence, without Python's error numbers."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)


def was_interrupted(error: BaseException | None) -> bool:
    """Whether Ctrl-C is behind an error."""
    return error is not None and (is_interrupt(error) or was_interrupted(error.__cause__ or error.__context__))


def comma_list(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    """The callback of a repeatable option that takes `a,b`. Commas in brackets and quotes don't separate."""
    return [item for value in values for item in split_commas(value)] if values else None


def split_commas(text: str) -> list[str]:
    """The items of a list, each as it was written.

    >>> split_commas("revenue, corr(price, quantity)")
    ['revenue', 'corr(price, quantity)']
    """
    from rolap.tokens import split, tokenize

    return [text[part[0].start : part[-1].end] for part in split(tokenize(text), ",") if part]
