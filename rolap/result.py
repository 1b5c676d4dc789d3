"""What a statement returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from duckdb import DuckDBPyRelation
from duckdb.sqltypes import DuckDBPyType

from rolap.plan import Source

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

T = TypeVar("T")
Row = tuple[Any, ...]


class Reader(Protocol):
    """Runs a statement, or holds what it returned."""

    @property
    def sources(self) -> list[Source]: ...

    def describe(self) -> tuple[list[str], list[DuckDBPyType]]: ...

    def read(self, take: Callable[[DuckDBPyRelation], T]) -> T: ...

    def fetchall(self) -> list[Row]: ...


class Result:
    """Like DuckDB's relation, a query runs each time that its rows are read, on the data as it is then.

    A statement that writes has already run, and its result holds what it returned.
    """

    def __init__(self, reader: Reader, warehouse: object) -> None:
        self._reader = reader
        self._warehouse = warehouse  # which would close if nothing referred to it

    @property
    def columns(self) -> list[str]:
        return self._reader.describe()[0]

    @property
    def types(self) -> list[DuckDBPyType]:
        """DuckDB's types. They compare equal to their names: `result.types == ["VARCHAR", "BIGINT"]`."""
        return self._reader.describe()[1]

    @property
    def sources(self) -> list[Source]:
        """What answered the last read, for each block that reads a fact table."""
        return self._reader.sources

    def fetchall(self) -> list[Row]:
        return self._reader.fetchall()

    def fetchone(self) -> Row | None:
        """The first row, if there is one."""
        return next(iter(self._reader.read(lambda relation: relation.limit(1).fetchall())), None)

    def to_arrow_table(self) -> pyarrow.Table:
        return self._reader.read(DuckDBPyRelation.to_arrow_table)

    def df(self) -> pandas.DataFrame:
        return self._reader.read(DuckDBPyRelation.df)

    def pl(self) -> polars.DataFrame:
        frame: polars.DataFrame = self._reader.read(DuckDBPyRelation.pl)
        return frame

    def __iter__(self) -> Iterator[Row]:
        return iter(self.fetchall())

    def __str__(self) -> str:
        return self._reader.read(str) if self.columns else ""
