"""PEP 249's methods and errors. As in DuckDB, a connection is also a cursor, and a cursor has its own transaction."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Self

import duckdb
from duckdb.sqltypes import DuckDBPyType

from rolap.errors import Error, QueryError
from rolap.request import Params, named, statements
from rolap.result import Result, Row, returns_rows

if TYPE_CHECKING:
    from rolap.executor import Executor

_BATCH_SETS = 10_000


class InterfaceError(Error):
    """A cursor was used in the wrong order."""


class DataError(QueryError):
    """A value can't be converted, or is out of range."""


class OperationalError(QueryError):
    """Trouble with files, memory or a transaction."""


class IntegrityError(QueryError):
    """A constraint was violated."""


class InternalError(QueryError):
    """A fault in DuckDB."""


class ProgrammingError(QueryError):
    """Wrong syntax, names or parameters."""


class NotSupportedError(QueryError):
    """DuckDB can't do that."""


class Column(NamedTuple):
    name: str
    type_code: DuckDBPyType
    display_size: None = None
    internal_size: None = None
    precision: None = None
    scale: None = None
    null_ok: None = None


class Cursor(ABC):
    """The methods of a PEP 249 connection and cursor, in terms of `sql`."""

    arraysize = 1
    description: list[Column] | None = None
    rowcount = -1
    _rows: Iterator[Row] | None = None
    _executor: Executor

    @abstractmethod
    def sql(self, sql: str, params: Params = None) -> Result: ...

    def execute(self, sql: str, params: Params = None) -> Self:
        """Run a statement to its end. DuckDB holds its rows until they are fetched."""
        self.description, self.rowcount, self._rows = None, -1, None
        with _classified_errors():
            result = self.sql(sql, params)
            if statements(sql) and returns_rows(statements(sql)[-1].tokens, result):
                names, types, self._rows = result._described_rows()
                self.description = list(map(Column, names, types))
            else:
                self.rowcount, self._rows = (result.fetchall() or [(-1,)])[0][0], iter(())
        return self

    def executemany(self, sql: str, param_sets: Iterable[Params]) -> Self:
        """Run a statement once for each set of parameters, in one transaction."""
        self.description, self.rowcount, self._rows = None, 0, iter(())
        with _classified_errors(), self.transaction():
            texts, waiting = statements(sql), iter(param_sets)
            # The first set takes the usual way, which provides whatever the statement needs.
            one_by_one = islice(waiting, 1 if len(texts) == 1 and texts[0].inserts_values else None)
            counts = [self.execute(sql, params).rowcount for params in one_by_one]
            while batch := list(map(named, islice(waiting, _BATCH_SETS))):
                counts.append(self._executor.insert_many(texts[0], batch))
        self.rowcount = -1 if -1 in counts else sum(counts)
        return self

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]: ...

    def fetchone(self) -> Row | None:
        return next(iter(self), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return list(islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[Row]:
        return list(self)

    def commit(self) -> None:
        """End the transaction that BEGIN started. Outside one, each statement commits itself."""
        self._end("COMMIT")

    def rollback(self) -> None:
        self._end("ROLLBACK")

    def setinputsizes(self, sizes: object) -> None:  # noqa: B027
        """DuckDB needs no sizes."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:  # noqa: B027
        """DuckDB needs no sizes."""

    def __iter__(self) -> Iterator[Row]:
        if self._executor.is_closed:
            raise InterfaceError("The cursor is closed.")
        if self._rows is None:
            raise InterfaceError("There is nothing to fetch. Call execute() first.")
        return self._rows

    def _end(self, verb: str) -> None:
        with _classified_errors(), self._executor.turn():
            if self._executor.session.in_transaction:
                self.sql(verb)


@contextmanager
def _classified_errors() -> Iterator[None]:
    """Raise a QueryError as the kind that DuckDB says it is."""
    try:
        yield
    except QueryError as error:
        for kind in DataError, OperationalError, IntegrityError, InternalError, ProgrammingError, NotSupportedError:
            if isinstance(error.__cause__, getattr(duckdb, kind.__name__)):
                raise kind(str(error)) from error.__cause__
        raise
