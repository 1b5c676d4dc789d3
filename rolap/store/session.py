"""One connection: its transaction, its view of the catalog, and what it knows about the tables' seals."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import duckdb

from rolap.callables import Functions, read_functions
from rolap.catalog import Catalog, Listings
from rolap.errors import MaterializeError, QueryError, is_interrupt
from rolap.names import TableName
from rolap.quoting import fold, quote
from rolap.store.database import Database, Effects

if TYPE_CHECKING:
    from rolap.spark.scan import SparkScanner

_LOGGING_SECONDS = 2
_ROLLED_BACK = "A statement failed inside the transaction, so all of it was rolled back."


@dataclass
class _Transaction:
    began: int  # the database's epoch
    shape: int  # its shape epoch
    functions: int  # and its function epoch
    is_block: bool  # it ends with a `with` block
    effects: Effects = field(default_factory=Effects)
    verdicts: dict[TableName, bool] = field(default_factory=dict)
    has_written: bool = False
    was_failed: bool = False  # by rolap
    is_over: bool = False  # but for a ROLLBACK, which DuckDB refuses while a result is being read


class Session:
    """Serves one thread. Everything that may write runs inside `writing`."""

    def __init__(self, database: Database, read_only: bool) -> None:
        self.database = database
        self.read_only = read_only
        self.connection = database.connect()
        self.is_interrupted = False  # for work that runs in Python
        self.on_close = ExitStack()  # runs while the connection is still open
        self._transaction: _Transaction | None = None
        self._known_functions = database.functions
        self._own_epoch = 0  # moves with what only this connection can see
        self._writes = 0  # moves before each write, and before a transaction begins or ends
        self._catalog: tuple[int, Catalog] | None = None
        self._pinned: Listings | None = None
        self.spark: SparkScanner | None = None  # reads the facts for the command that is running

    def execute(self, query: str, params: object = None) -> duckdb.DuckDBPyConnection:
        return self.connection.execute(self.catalog.parse(query), params)

    def bind(self, query: str, params: object = None) -> duckdb.DuckDBPyRelation:
        return self.catalog.bind(query, params)

    def relation(self, sql: str, params: object = None) -> duckdb.DuckDBPyRelation:
        """DuckDB's `sql`, which runs a write at once and only binds a query."""
        try:
            return self.bind(sql, params)
        except (duckdb.BinderException, duckdb.CatalogException) as error:
            # Only execute() points at the place in the text. It would end a transaction, though.
            if not self._transaction and "\nLINE " not in str(error):
                self.connection.execute(sql, params).abort()
            raise

    def close(self) -> None:
        self.database.logging.discard(self)
        self.database.disconnect(self.connection, first=self.on_close.close)

    def rows(self, sql: str, parameters: object = None) -> list[tuple[Any, ...]]:
        return self.execute(sql, parameters).fetchall()

    def value(self, sql: str, parameters: object = None) -> Any:
        return self.rows(sql, parameters)[0][0]

    @property
    def in_transaction(self) -> bool:
        return self._transaction is not None

    @property
    def version(self) -> tuple[int, int]:
        """Whatever was read from the database holds for as long as this stays the same."""
        listings = self._catalog[1].listings if self._catalog and self._pinned is None else None
        if listings and not all(listing.is_current() for listing in listings.values()):
            self._forget_files()  # they change with no commit
        return self.known_version

    @property
    def known_version(self) -> tuple[int, int]:
        """The version without a look at Parquet files, which takes a `stat` for each."""
        return self.database.epoch, self._own_epoch

    @property
    def catalog(self) -> Catalog:
        shape = self.database.shape_epoch
        if self._catalog is None or self._catalog[0] != shape:
            self._catalog = shape, Catalog(self.connection, self.database.name, self._functions, self._pinned)
        return self._catalog[1]

    @contextmanager
    def pinning_files(self) -> Iterator[None]:
        """Read Parquet views on the files that they have at first sight, so that one that comes meanwhile is new."""
        self._pinned = {}
        self._forget_files()
        try:
            yield
            if not all(listing.is_intact() for listing in self._pinned.values()):
                raise MaterializeError("A Parquet file was rewritten or removed while it was being read. Try again.")
        finally:
            self._pinned = None
            self._forget_files()

    def _forget_files(self) -> None:
        self._own_epoch += 1
        self._catalog = None

    def _functions(self) -> Functions:
        epoch = self.database.function_epoch
        if self._known_functions is None or self._known_functions[0] != epoch:
            self._known_functions = epoch, read_functions(self.connection)
            if not self._transaction:
                self.database.share(*self._known_functions)
        return self._known_functions[1]

    def pin_snapshot(self) -> None:
        """Make an open transaction take its snapshot now; DuckDB waits until it first looks at the database."""
        if self._transaction:
            with suppress(duckdb.CatalogException):
                self.connection.sql(f"FROM {quote(self.database.name, 'main', '_rolap_snapshot')}")

    def seal_holds(self, table: TableName, check: Callable[[], bool]) -> bool:
        """Whether a table still starts with its sealed rows. `check` scans it, if it is suspect."""
        epoch, transaction = self.database.epoch, self._transaction
        if transaction and table in transaction.verdicts:
            return transaction.verdicts[table]
        if not (transaction and transaction.effects.touches(table)):
            known = self.database.verdict(table, as_of=transaction.began if transaction else epoch)
            if known is not None:
                return known
        holds = check()
        if transaction:
            transaction.verdicts[table] = holds
        else:
            self.database.record({table: holds}, epoch)
        return holds

    def vouch_for(self, table: TableName) -> None:
        """Note that the open transaction has brought the table's seal up to date."""
        assert self._transaction
        self._transaction.effects |= Effects(frozenset([fold(table.name)]))
        self._transaction.verdicts[table] = True

    def start_logging(self) -> bool:
        """Keep the change logs from being dropped under this transaction. False if they may have been already."""
        assert self._transaction
        self.database.logging.add(self)
        return self._transaction.shape == self.database.shape_epoch

    def wait_for_logging(self) -> None:
        """Dropping a change log would fail the commit of whoever has written to it."""
        deadline = time.monotonic() + _LOGGING_SECONDS
        while self.database.logging - {self}:
            if time.monotonic() > deadline:
                raise MaterializeError("Another connection has uncommitted deletes or updates. Commit those first.")
            time.sleep(0.01)

    def changed(self, effects: Effects) -> None:
        """Note something that, so far, only this connection can see."""
        self._own_epoch += 1
        if effects.reshapes:
            self._catalog = None
        if effects.redefines:
            self._known_functions = None
        if transaction := self._transaction:
            transaction.has_written = True
            transaction.effects |= effects
            transaction.verdicts = {t: holds for t, holds in transaction.verdicts.items() if not effects.touches(t)}

    @contextmanager
    def writing(self, effects: Effects) -> Iterator[None]:
        self._writes += 1
        if self._transaction:
            try:
                yield
            finally:
                self.changed(effects)
        else:
            with self.database.committing(self, effects):
                yield

    @contextmanager
    def transaction(self, fails_outer: bool = False) -> Iterator[None]:
        """All or nothing. Inside an open transaction, it is a part of that one.

        DuckDB has no savepoints, so work that must not stay half done `fails_outer` if it raises.
        """
        self.finish_rollback()
        ours = None if self._transaction else self._begin("BEGIN", is_block=True)
        try:
            yield
            if ours and self._transaction and not self._end("COMMIT", commits=True):
                raise QueryError(_ROLLED_BACK)
        except BaseException as error:
            # After Ctrl-C, this may run only when it is collected as garbage, and another transaction is open.
            is_late = isinstance(error, GeneratorExit) and self._transaction is not ours
            if self._transaction and (ours or fails_outer) and not is_late:
                self._fail(self._transaction, ends=bool(ours))
            raise

    @contextmanager
    def recovering(self) -> Iterator[None]:
        """Around a call. Ctrl-C is raised when a long step returns, and so often in the bookkeeping of a write."""
        self.finish_rollback()
        writes, outer = self._writes, self._transaction
        try:
            yield
        except BaseException as error:
            if is_interrupt(error) and self._writes != writes:
                self.database.end_commits(self)
                if transaction := self._transaction:
                    self._fail(transaction, ends=transaction.is_block and transaction is not outer)
                else:
                    with suppress(duckdb.Error):  # in case DuckDB has one that was not recorded
                        self.connection.execute("ROLLBACK")
                self._pinned = None
                self.changed(Effects(reshapes=True, redefines=True))
            raise

    def finish_rollback(self) -> None:
        if self._transaction and self._transaction.is_over:
            with suppress(duckdb.TransactionException):  # it had ended after all
                self._end("ROLLBACK", commits=False)

    def control(self, sql: str, verb: str) -> None:
        """Run BEGIN, COMMIT or ROLLBACK, in any of their spellings."""
        if verb in ("begin", "start"):
            self._begin(sql)
            return
        commits, transaction = verb in ("commit", "end"), self._transaction
        self._end(sql, commits)
        if commits and transaction and transaction.was_failed:  # no error of DuckDB's has told the user so
            raise QueryError(_ROLLED_BACK)

    def _begin(self, sql: str, is_block: bool = False) -> _Transaction:
        self._writes += 1
        epochs = self.database.epoch, self.database.shape_epoch, self.database.function_epoch
        self.connection.execute("BEGIN READ ONLY" if self.read_only and not self.database.read_only else sql)
        self._transaction = _Transaction(*epochs, is_block)
        self._own_epoch += 1
        return self._transaction

    def _fail(self, transaction: _Transaction, ends: bool) -> None:
        transaction.is_over |= ends
        with suppress(duckdb.Error):  # the first error is the one to tell
            self.finish_rollback()
            if self._transaction and self._is_healthy():
                transaction.was_failed = True
                self.rows("SELECT system.main.error('a part of the transaction was stopped halfway')")

    def _end(self, sql: str, commits: bool) -> bool:
        """False if the transaction had failed, in which case DuckDB takes a COMMIT for a ROLLBACK."""
        self._writes += 1
        transaction = self._transaction
        kept = transaction if commits else None
        is_healthy = self._is_healthy()  # if the connection is busy this raises, and the transaction stays open
        try:
            if transaction:
                transaction.is_over = True
            with self.database.committing(self, kept.effects) if kept and kept.has_written else nullcontext():
                self.connection.execute(sql)
            if kept and is_healthy:
                # If anyone else has committed meanwhile, the epoch is further on and the tables stay suspect.
                self.database.record(kept.verdicts, kept.began + 2 * kept.has_written)
        finally:
            self._transaction = None
            self.database.logging.discard(self)
            # What was read inside the transaction was read as of its snapshot.
            same = transaction and not transaction.effects.reshapes and transaction.shape == self.database.shape_epoch
            redefined = (
                not transaction
                or transaction.effects.redefines
                or transaction.functions != self.database.function_epoch
            )
            self.changed(Effects(reshapes=not same, redefines=redefined))
        return is_healthy

    def _is_healthy(self) -> bool:
        try:
            self.rows("SELECT 1")
        except duckdb.ResourceInUseException:
            raise
        except duckdb.Error:
            return False
        return True
