"""A source of any kind in one form: SQL for its rows, and what is known of its columns."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from glob import escape
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import duckdb

from rolap.quoting import literal, quote

LINE = "rolap_line"
"""The column of a feed that numbers its rows."""

FLAW = "rolap_flaw"
"""The column of a feed that says why a row could not be split into fields, or is NULL."""

Search = Callable[[tuple[str, ...]], Collection[str]]
"""Gives those of some regular expressions that are found in the text of a grid's rows."""


class Origin(Enum):
    """How much a field's values say about their type."""

    CELL = auto()  # text that may be anything, with stray spaces around it
    NUMBER = auto()  # numbers that a program has spelled, so with a decimal point
    STRING = auto()  # text that its writer marked as no number, though it may be a date
    TYPED = auto()


@dataclass(frozen=True)
class Field:
    name: str
    sql: str
    origin: Origin
    type: str = "VARCHAR"
    failed: str | None = None  # of an expression: the condition that it fails on a row


@dataclass(frozen=True)
class Feed:
    """`rows` is a subquery with LINE, FLAW and whatever the fields refer to.

    If `recheck` is set, the feed is a guess from the top of a file: reading it may fail, and its line numbers may
    be off. Calling `recheck` reads the whole file, and gives a feed with neither weakness.

    `read_typed` is a faster way to read a large file. It takes a type and the pattern of its plain spelling for some
    fields' SQL. It returns other rows, and the fields that have their types in those because they match throughout.
    """

    name: str
    rows: str
    fields: tuple[Field, ...]
    unit: str = "row"  # what LINE counts
    usual_mark: str | None = "."  # the decimal mark that the format implies, if any
    notes: tuple[str, ...] = ()
    recheck: Callable[[], Feed] | None = None
    read_typed: Callable[[Mapping[str, tuple[str, str]]], tuple[str, Collection[str]] | None] | None = None
    part: str = ""  # the sheet or the partition, which the bytes alone don't tell
    is_grid: bool = False  # of cells, among whose rows may be totals and headers
    seldom_blank: tuple[str, ...] = ()  # those of a grid's cells that a row of totals gives itself away by leaving out
    search: Search = lambda patterns: ()

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"


@dataclass
class Workspace:
    """What reading needs for the length of a load.

    A statement that may fail on a bad file runs on `spare`, so that it can't end the user's transaction.
    """

    connection: duckdb.DuckDBPyConnection
    spare: duckdb.DuckDBPyConnection
    _cleanup: ExitStack
    _folder: Path | None = None
    _numbers: Iterator[int] = field(default_factory=count)

    def new_file(self) -> Path:
        if self._folder is None:
            self._folder = Path(self._cleanup.enter_context(TemporaryDirectory(prefix="rolap-")))
        return self._folder / str(next(self._numbers))

    def hold(self, table: object) -> str:
        """Let SQL read an Arrow table, by the name that this returns."""
        name = f"rolap_source_{uuid4().hex}"
        self.connection.register(name, table)
        self._cleanup.callback(self._release, name)
        return quote(name)

    def _release(self, name: str) -> None:
        with suppress(duckdb.Error):  # a failed transaction takes the name with it
            self.connection.unregister(name)


@contextmanager
def workspace(connection: duckdb.DuckDBPyConnection) -> Iterator[Workspace]:
    with ExitStack() as cleanup:
        spare = cleanup.enter_context(connection.cursor())
        spare.execute("SET enable_progress_bar_print = false")
        yield Workspace(connection, spare, cleanup)


def typed_feed(name: str, relation: str, connection: duckdb.DuckDBPyConnection) -> Feed:
    """The feed of something that knows its columns' types."""
    described = connection.sql(f"FROM {relation}")
    fields = tuple(
        Field(column, slot(at), Origin.TYPED, str(kind))
        for at, (column, kind) in enumerate(zip(described.columns, described.types, strict=True))
    )
    return Feed(name, numbered(f"{relation} AS source({', '.join(field.sql for field in fields)})"), fields)


def numbered(relation: str, after: int = 0, flaw: str = "NULL") -> str:
    """A feed's rows, counted in order. DuckDB counts only for the statements that ask."""
    return f"(SELECT *, row_number() OVER () + {after} AS {LINE}, ({flaw})::VARCHAR AS {FLAW} FROM {relation})"


def search_text(text: str) -> Search:
    return lambda patterns: [pattern for pattern in patterns if re.search(pattern, text)]


def slot(position: int) -> str:
    """The name of a source's column in SQL, where its own could clash."""
    return f"rolap_{position}"


def file_literal(path: Path) -> str:
    """A path for DuckDB's readers, which take every name for a pattern."""
    return literal(escape(str(path)))


def shown(value: object, limit: int = 60) -> str:
    """A value for a message: quoted, short and on one line."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")
