"""One open DuckDB file, and what all of this process's connections to it must agree on."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from rolap.callables import Functions
from rolap.errors import OpenError
from rolap.names import TableName
from rolap.quoting import fold
from rolap.store.history import History
from rolap.store.stamp import Stamp, has_wal

# DuckDB refuses to open a file again in one process with another configuration, which keeps out plain connections.
# Without replacement scans, a missing table is not looked for among rolap's own local variables.
_CONFIG: dict[str, Any] = {"custom_user_agent": "rolap", "python_enable_replacements": False}
_RETRY_SECONDS = 0.1

_open: dict[Path, "Database"] = {}
_open_lock = threading.RLock()


@dataclass(frozen=True)
class Effects:
    """What a statement may do. Appending to a table is no effect: the rows past its seal are found by counting."""

    suspects: frozenset[str] | None = frozenset()  # the folded names of tables that it may rewrite; None for any
    reshapes: bool = False  # it may change what a name or an expression means
    redefines: bool = False  # it may add or remove functions, which take far longer to list than tables

    def touches(self, table: TableName) -> bool:
        return self.suspects is None or fold(table.name) in self.suspects

    def __or__(self, other: "Effects") -> "Effects":
        suspects = None if self.suspects is None or other.suspects is None else self.suspects | other.suspects
        return Effects(suspects, self.reshapes or other.reshapes, self.redefines or other.redefines)


class Database:
    """`epoch` moves at the start and the end of every commit, so a reader can tell that none came between."""

    _built_in: tuple[int, Functions] | None = None  # all that a new database has

    def __init__(self, path: Path | None, read_only: bool, config: Mapping[str, Any]) -> None:
        self.path = path
        self.read_only = read_only
        self.config = dict(config)
        self.epoch = 0
        self.shape_epoch = 0  # moves only when names may have changed their meaning
        self.function_epoch = 0
        # What a new connection can call, as of a function epoch.
        self.functions = None if path and path.exists() else self._built_in
        self.writers: dict[tuple[object, object], Effects] = {}  # the commits under way, by session and a token
        self.logging: set[object] = set()  # the sessions whose open transactions have written to a change log
        self.maintenance = threading.RLock()  # held while aggregates are built or refreshed
        self.history = History(path)
        self._lock = threading.Condition()
        self._rewritten: dict[str | None, int] = {}  # the last epoch, by folded name; None stands for any table
        self._users = 0
        self._process = os.getpid()
        crashed = path is not None and has_wal(path)
        self._root = duckdb.connect(path or ":memory:", read_only=read_only, config={**config, **_CONFIG})
        ((self.name,),) = self._root.execute("SELECT current_database()").fetchall()
        self._stamp = Stamp(path) if path else None
        known = self._stamp.verdicts() if self._stamp and not crashed else {}
        # Whether each table's seal holds, and since which epoch that is known. A table that is not here is suspect.
        self._verdicts = {table: (holds, 0) for table, holds in known.items()}

    def connect(self) -> duckdb.DuckDBPyConnection:
        with _open_lock:
            self._users += 1
            connection = self._root.cursor()
            connection.execute("SET enable_progress_bar_print = false")
            return connection

    def disconnect(self, connection: duckdb.DuckDBPyConnection, first: Callable[[], object]) -> None:
        """Close a connection and, after the last, the file."""
        if os.getpid() != self._process:  # a forked child has no say over its parent's file
            return
        first()
        with _open_lock:
            connection.close()
            self._users -= 1
            if self._users:
                return
            self.history.save()
            if self._stamp and self.path:
                del _open[self.path]
                with suppress(duckdb.Error):
                    if not self.read_only and has_wal(self.path):
                        self._root.execute("CHECKPOINT")
                    self._stamp.write({table: holds for table, (holds, _) in self._verdicts.items()})
            self._root.close()
            if self._stamp:
                self._stamp.close()

    def share(self, epoch: int, functions: Functions) -> None:
        """Spare later connections the listing of the functions."""
        if not functions.has_temporary:
            self.functions = epoch, functions
        if not (epoch or functions.users):
            Database._built_in = epoch, functions

    def verdict(self, table: TableName, as_of: int) -> bool | None:
        """Whether the table's seal holds, if that has been known without a break since an epoch."""
        holds, since = self._verdicts.get(table, (None, 0))
        return holds if since <= as_of else None

    def last_rewritten(self, table: TableName) -> int:
        """While this stays the same, rows can only have been appended to the table."""
        return max(self._rewritten.get(None, 0), self._rewritten.get(fold(table.name), 0))

    def record(self, verdicts: Mapping[TableName, bool], at_epoch: int) -> None:
        """Share what was found, unless a commit has come since."""
        with self._lock:
            if self.epoch == at_epoch and not self.writers:
                self._verdicts.update({table: (holds, at_epoch) for table, holds in verdicts.items()})

    def wait_for_writers(self) -> None:
        with self._lock:
            self._lock.wait_for(lambda: not self.writers)

    @contextmanager
    def committing(self, session: object, effects: Effects) -> Iterator[None]:
        commit = session, object()
        with self._lock:
            self.writers[commit] = effects
            self._move(effects)
        try:
            yield
        finally:
            self._end(commit)

    def end_commits(self, session: object) -> None:
        """Those whose own ending was cut short."""
        for commit in list(self.writers):
            if commit[0] is session:
                self._end(commit)

    def _end(self, commit: tuple[object, object]) -> None:
        with self._lock:
            if effects := self.writers.get(commit):
                self._move(effects)
                self._lock.notify_all()
                del self.writers[commit]

    def _move(self, effects: Effects) -> None:
        self._verdicts = {table: known for table, known in self._verdicts.items() if not effects.touches(table)}
        self.function_epoch += effects.redefines
        self.shape_epoch += effects.reshapes
        self.epoch += 1
        self._rewritten |= dict.fromkeys([None] if effects.suspects is None else effects.suspects, self.epoch)


@contextmanager
def opened(path: Path | None, read_only: bool, wait: float, config: Mapping[str, Any]) -> Iterator[Database]:
    """The one Database for a file, kept from closing until the caller has connected. Waits for other holders."""
    deadline = time.monotonic() + wait
    while True:
        with _open_lock:
            try:
                database = _share(path, read_only, config)
            except _Held as held:
                if time.monotonic() >= deadline:
                    raise OpenError(f"{path} is {held}. Close it there, or wait for it with wait= or --wait.") from held
            else:
                yield database
                return
        time.sleep(_RETRY_SECONDS)


class _Held(Exception):
    """Someone else has the file."""


def _share(path: Path | None, read_only: bool, config: Mapping[str, Any]) -> Database:
    if path and (database := _open.get(path)):
        if database.read_only and not read_only:
            raise _Held("open read-only in this process")
        if config and config != database.config:
            raise OpenError(f"{path} is already open in this process with another config. Leave config= out.")
        return database
    if path and path.is_dir():
        raise OpenError(f"{path} is a folder, not a DuckDB file.")
    if path and read_only and not path.exists():
        raise OpenError(f"There is no file {path}.")
    if path and path.suffix.lower() in (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".toml", ".sql"):
        raise OpenError(f"{path} is not a DuckDB file. A warehouse's name usually ends in .duckdb.")
    try:
        database = Database(path, read_only, config)
    except (duckdb.ConnectionException, duckdb.ResourceInUseException) as error:
        raise _Held("held by a plain DuckDB connection in this process") from error
    except duckdb.Error as error:
        if "lock" in str(error).partition(str(path))[0].lower():
            holder = str(error).partition("held in ")[2].partition(")")[0]
            raise _Held(f"held by another process, {holder})" if holder else "held by another process") from error
        may_read = path and not read_only and os.access(path, os.R_OK) and not os.access(path, os.W_OK)
        advice = ". To only query it, give read_only=True or --read-only." if may_read else ""
        raise OpenError(f"Can't open {path or 'a warehouse in memory'}: {error}{advice}") from error
    if path:
        _open[path] = database
    return database
