"""The statements of a load. They are plain INSERTs and DELETEs wherever possible, which aggregates can follow."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import duckdb

from rolap.ingest.batch import Batch
from rolap.ingest.names import column_list
from rolap.ingest.options import Options, enclosed
from rolap.ingest.target import Target
from rolap.progress import Progress, silent
from rolap.quoting import literal, quote

Run = Callable[[str], int]
"""Runs a statement that writes, and returns how many rows it changed."""

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Written:
    rows: int
    replaced: int = 0


def clear(run: Run, target: Target, options: Options) -> int:
    """Delete what the load replaces. The table itself stays, with its types and constraints."""
    if options.replace_where is not None:
        return run(f"DELETE FROM {target.sql} WHERE {enclosed(options.replace_where)}")
    return run(f"DELETE FROM {target.sql}") if options.mode == "replace" else 0


def write(run: Run, target: Target, batch: Batch, key: Sequence[str], skip_bad: bool) -> Written:
    """Add a batch's rows, in place of those with the same `key` if there is one."""
    names = column_list(batch.columns)
    rows = f"SELECT {names} FROM {batch.good_rows(skip_bad)}"
    insert = f"INSERT INTO {target.sql} ({names})"
    if not key:
        return Written(run(f"{insert} {rows}"))
    same_key = " AND ".join(f"stored.{quote(name)} = incoming.{quote(name)}" for name in key)
    if not _updates_in_place(target, batch):
        keys = batch.keys(key, has_bad=skip_bad)
        replaced = run(f"DELETE FROM {target.sql} AS stored USING ({keys}) AS incoming WHERE {same_key}")
        return Written(run(f"{insert} {rows}"), replaced)
    others = [quote(name) for name in batch.columns if name not in (*key, *target.primary_key)]
    changes = ", ".join(f"{name} = incoming.{name}" for name in others)
    updated = (
        run(f"UPDATE {target.sql} AS stored SET {changes} FROM ({rows}) AS incoming WHERE {same_key}") if others else 0
    )
    added = run(f"{insert} FROM ({rows}) AS incoming ANTI JOIN {target.sql} AS stored ON {same_key}")
    return Written(updated + added, updated)


def _updates_in_place(target: Target, batch: Batch) -> bool:
    """Deleting a row would break the foreign keys to it, and lose what the source lacks, such as a surrogate key."""
    return target.is_referenced or len(batch.columns) < len(target.columns)


@contextmanager
def tracking(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Have DuckDB measure how far each statement is, from its start."""
    wanted = {"enable_progress_bar": "true", "progress_bar_time": "0"}
    before = {
        name: connection.execute("SELECT current_setting(?)::VARCHAR", [name]).fetchall()[0][0] for name in wanted
    }

    def apply(settings: dict[str, str]) -> None:
        for name, value in reversed(settings.items()):  # setting the time turns the bar on
            connection.execute(f"SET {name} = {literal(value)}")

    apply(wanted)
    try:
        yield
    finally:
        with suppress(duckdb.Error):  # the load's own error is the one to tell
            apply(before)


@contextmanager
def reporting(
    connection: duckdb.DuckDBPyConnection, progress: Progress, step: str, start: float, end: float
) -> Iterator[None]:
    """Pass DuckDB's progress on while the block runs, from a thread, as a share between `start` and `end`."""
    if progress is silent:
        yield
        return
    finished = threading.Event()

    def watch() -> None:
        share = 0.0
        while not finished.wait(_POLL_SECONDS):
            share = max(share, min(connection.query_progress() / 100, 1))
            progress(step, start + share * (end - start))

    progress(step, start)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
