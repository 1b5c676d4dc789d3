"""What a statement returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from duckdb import DuckDBPyConnection, DuckDBPyRelation
from duckdb.sqltypes import DuckDBPyType

from rolap.explore.charts import MOST_POINTS, ROW_KINDS, Chart, ChartError, Drawable, File, Kind, plot_rows
from rolap.explore.grid import Grid, html, is_numeric
from rolap.plan import Source
from rolap.quoting import fold
from rolap.tokens import Token, find, is_query, tokenize

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow
    from matplotlib.figure import Figure

    from rolap.warehouse import Warehouse

T = TypeVar("T")
Row = tuple[Any, ...]
Spelling = Callable[[str, DuckDBPyType], str]
"""Gives the SQL that makes text of a column, from the SQL for the column and its type."""
Joining = Callable[[Sequence[str], Sequence[str]], str]
"""Gives the SQL that makes one line of a row, from the columns' names and the SQL for their texts."""

_BATCH_ROWS = 2048
_HTML_ROWS = 100


def as_text(column: str, kind: DuckDBPyType) -> str:
    return f"{column}::VARCHAR"


class Reader(Protocol):
    """Runs a statement, or holds what it returned."""

    @property
    def sources(self) -> list[Source]: ...

    def describe(self) -> tuple[list[str], list[DuckDBPyType]]: ...

    def read(self, take: Callable[[DuckDBPyRelation], T]) -> T: ...

    def fetchall(self) -> list[Row]: ...


class Result(Drawable):
    """Like DuckDB's relation, a query runs each time that its rows are read, on the data as it is then.

    A statement that writes has already run, and its result holds what it returned.
    """

    def __init__(self, reader: Reader, warehouse: Warehouse) -> None:
        self._reader = reader
        self._warehouse = warehouse  # which would close if nothing referred to it
        self._borrowed: object = None  # likewise, the frames that its SQL reads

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

    def to_arrow_reader(self, batch_size: int = 1_000_000) -> pyarrow.RecordBatchReader:
        """Batches that are computed as they are read. The connection is busy until the reader ends or is closed."""
        return self._reader.read(lambda relation: self._settled(relation).to_arrow_reader(batch_size))

    @contextmanager
    def grid(self, spell: Spelling = as_text, limit: int | None = None, join: Joining | None = None) -> Iterator[Grid]:
        """The rows as text, computed as they are read. The block must not run other statements on the connection.

        With `join`, each row has one cell: its whole line.
        """
        executor = self._warehouse._executor
        connection = executor.session.connection

        def start(relation: DuckDBPyRelation) -> Grid:
            wanted = relation if limit is None else relation.limit(limit)
            texts = wanted.project(", ".join(spell(f"#{at}", kind) for at, kind in enumerate(relation.types, 1)))
            if join:
                texts = texts.project(join(relation.columns, [f"#{at + 1}" for at in range(len(relation.types))]))
            # Only execute() streams rows without the cost of importing pyarrow, and it can't see bound parameters.
            if self._is_rewritten or connection.extract_statements(texts.sql_query())[0].named_parameters:
                rows = texts.iter_rows()
            else:
                rows = _fetched(connection.execute(texts.sql_query()), keep=texts)
            return Grid(relation.columns, list(map(is_numeric, relation.types)), _started(rows))

        with executor.turn():
            try:
                yield self._reader.read(start)
            finally:
                connection.abort()

    def chart(self, value: str | None = None) -> Chart:
        """A column of numbers (by default the last), labelled by the columns that tell the rows apart."""
        with self.grid(limit=MOST_POINTS + 1) as grid:
            return Chart.of(grid, value)

    def tree(self, *labels: str, width: int | None = None) -> str:
        """Rows with a `node` and a `parent`, drawn as text. By default all their other columns are labels."""
        from rolap.explore.trees import Tree

        with self.grid() as grid:
            return Tree.of(grid, labels).text(width)

    def plot(self, kind: Kind = "bar", value: str | None = None, *more: str, file: File = None) -> Figure:
        """A matplotlib figure, which is also saved if a file is named.

        A scatter plot may be given its columns for across, up and colour, and a dendrogram those that label its leaves.
        """
        if kind in ROW_KINDS:
            with self.grid() as grid:
                return plot_rows(grid, kind, [name for name in (value, *more) if name is not None], file)
        if more:
            raise ChartError("Only a scatter plot or a dendrogram takes several columns.")
        return super().plot(kind, value, file=file)

    def __iter__(self) -> Iterator[Row]:
        """DuckDB holds the rows and hands them over a few at a time, so the loop may run other statements."""
        return self._described_rows()[2]

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self._reader.read(lambda relation: self._settled(relation).__arrow_c_stream__(requested_schema))

    def _described_rows(self) -> tuple[list[str], list[DuckDBPyType], Iterator[Row]]:
        return self._reader.read(lambda relation: (relation.columns, relation.types, _started(relation.iter_rows())))

    def _repr_html_(self) -> str | None:
        if not self.columns:
            return None
        with self.grid(limit=_HTML_ROWS + 1) as grid:
            return html(grid, _HTML_ROWS)

    def __str__(self) -> str:
        return self._reader.read(str) if self.columns else ""

    __repr__ = __str__

    @property
    def _is_rewritten(self) -> bool:
        return any(source.kind != "base" for source in self.sources)

    def _settled(self, relation: DuckDBPyRelation) -> DuckDBPyRelation:
        """A rewritten query runs to its end at once: if it failed halfway, it would be too late to fall back."""
        return relation.materialize() if self._is_rewritten else relation


def returns_rows(tokens: Sequence[Token], result: Result) -> bool:
    """Whether a statement's result is rows that were asked for, and not DuckDB's count or note of success."""
    if _asks_for_rows(tokens):
        return True
    if tokens[0].word == "execute" and result.columns == ["Count"]:  # a query may call its column so too
        prepared = result._warehouse.sql("SELECT name, statement FROM duckdb_prepared_statements()").fetchall()
        return any(_asks_for_rows(tokenize(sql)) for name, sql in prepared if fold(name) == tokens[1].name)
    return result.columns not in ([], ["Count"], ["Success"])


def _asks_for_rows(tokens: Sequence[Token]) -> bool:
    return is_query(tokens) or find(tokens, "returning") is not None


def _fetched(connection: DuckDBPyConnection, keep: DuckDBPyRelation) -> Iterator[Row]:
    """The rows of the running statement. What it reads may live only as long as the relation `keep`."""
    while batch := connection.fetchmany(_BATCH_ROWS):
        yield from batch


def _started(rows: Iterator[Row]) -> Iterator[Row]:
    """The same rows, with their query already under way."""
    return chain(list(islice(rows, 1)), rows)
