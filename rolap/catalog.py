"""What names mean on one connection, until the next DDL or SET: tables, views, functions and settings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import duckdb

from rolap.callables import Functions
from rolap.names import SCHEMA, Column, Entry, TableName, read_settings
from rolap.quoting import fold, literal, quote
from rolap.tokens import Token, dotted_name, find, split, tokenize

if TYPE_CHECKING:
    from rolap.parquet.files import Files
    from rolap.parquet.listing import Listing
    from rolap.parquet.view import ParquetView

Listings = dict[tuple[str, ...], "Listing"]
"""The files of Parquet views that have been looked at, by their patterns."""

_MOMENTARY_WORDS = frozenset(
    [f"current_{what}" for what in ("date", "time", "timestamp", "catalog", "schema", "user", "role")]
    + ["localtime", "localtimestamp", "session_user"]
)


_MOST_PARSED_CHARACTERS = 200_000


@dataclass(frozen=True)
class Reach:
    """The words of a text, and of every view and macro that it may use."""

    words: frozenset[str]
    calls: frozenset[str]


class Catalog:
    """A snapshot, read piece by piece as it is asked for."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        database: str,
        functions: Callable[[], Functions],
        pinned: Listings | None = None,
    ) -> None:
        """With `pinned` listings, which outlive it, Parquet views are read on the files that were first listed."""
        self._functions = functions
        self.connection = connection
        self.database = database
        self.types: dict[Any, str] = {}  # of expressions, remembered for as long as the names hold
        self.listings: Listings = {} if pinned is None else pinned
        self._is_pinned = pinned is not None
        self._parsed: dict[str, duckdb.Statement | str] = {}
        self._parsed_characters = 0
        self._columns: dict[Entry, tuple[Column, ...]] = {}
        self._views: dict[Entry, ParquetView | str] = {}
        self._files: dict[Entry, Files] = {}

    def parse(self, query: str) -> duckdb.Statement | str:
        """A statement for DuckDB to bind or run. Parsing is a sixth of a small one's time, so it is done once.

        A failure here leaves an open transaction alone. The results are kept here because settings steer the parser.
        """
        if query not in self._parsed:
            if self._parsed_characters > _MOST_PARSED_CHARACTERS:
                self._parsed, self._parsed_characters = {}, 0
            parsed = self.connection.extract_statements(query)
            try:
                self._parsed[query] = parsed[0] if len(parsed) == 1 and parsed[0].type.name else query
            except ValueError:  # DuckDB's client has no name for some kinds, such as UPDATE EXTENSIONS and DISCONNECT
                self._parsed[query] = query
            self._parsed_characters += len(query)
        return self._parsed[query]

    def bind(self, query: str, params: object = None) -> duckdb.DuckDBPyRelation:
        return self.connection.sql(self.parse(query), params=params)

    def sql(self, table: TableName) -> str:
        """A table's name in full, so that nothing can shadow it."""
        files = self.files(table) if self._is_pinned and table.schema != SCHEMA else None
        return files.sql if files else quote(self.database, *table)

    def own(self, name: str) -> str:
        """The full name of one of rolap's tables."""
        return quote(self.database, SCHEMA, name)

    def resolve(self, parts: Sequence[str]) -> Entry | None:
        """What a name in a statement refers to. None if nothing, or if it is not certain."""
        *qualifiers, name = map(fold, parts)
        entries = self._entries.get(name, [])
        if len(qualifiers) == 2:
            entries = [entry for entry in entries if [fold(entry.database), fold(entry.schema)] == qualifiers]
        elif len(qualifiers) == 1:
            entries = [
                entry
                for entry in entries
                if (fold(entry.schema) == qualifiers[0] and (entry.on_path or entry.database == self.current[0]))
                or (fold(entry.database) == qualifiers[0] and (entry.on_path or entry.schema == "main"))
            ]
        else:
            entries = [entry for entry in entries if entry.on_path and not qualifiers]
        if any(entry.in_nested_schema for entry in entries):
            return None
        for choice in (
            entries,
            [entry for entry in entries if entry.database == "temp"],
            [entry for entry in entries if (entry.database, entry.schema) == self.current and not qualifiers],
        ):
            if len(choice) == 1:
                return choice[0]
        return None

    def schema(self, name: str) -> str | None:
        """The warehouse's schema of that name, as it is spelled there."""
        rows = self._rows(f"SELECT schema_name FROM duckdb_schemas() WHERE database_name = {literal(self.database)}")
        return next((schema for (schema,) in rows if fold(schema) == fold(name)), None)

    def named(self, name: str) -> list[Entry]:
        """Every table and view of that name, wherever it is."""
        return self._entries.get(fold(name), [])

    def table_name(self, entry: Entry | None) -> TableName | None:
        """The entry's name if rolap can follow its changes: a table of the warehouse, or a view over Parquet files."""
        if entry and entry.database == self.database and not (entry.is_view and self.why_not_followed(entry)):
            return TableName(entry.schema, entry.name)
        return None

    def why_not_followed(self, view: Entry) -> str | None:
        """Why a view can't stand for a table, if it can't."""
        if "parquet" not in fold(view.definition):
            return "it reads no Parquet file"
        if view not in self._views:
            from rolap.parquet.view import read_view

            self._views[view] = read_view(view, self)
        found = self._views[view]
        return found if isinstance(found, str) else None

    def files(self, table: TableName) -> Files | None:
        """The files, if the table is a view over Parquet. From now on the session watches them."""
        entry = self.entry(table)
        if entry is None or not entry.is_view or self.why_not_followed(entry):
            return None
        if entry not in self._files and not isinstance(view := self._views[entry], str):
            from rolap.parquet.files import Files

            self._files[entry] = Files(view, self)
        return self._files[entry]

    def parquet_views(self) -> list[TableName]:
        views = (entry for entries in self._entries.values() for entry in entries if entry.is_view)
        return [table for view in views if not view.in_nested_schema and (table := self.table_name(view))]

    def entry(self, table: TableName) -> Entry | None:
        place = (self.database, table.schema, False)
        return next((e for e in self.named(table.name) if (e.database, e.schema, e.in_nested_schema) == place), None)

    def columns(self, table: TableName) -> tuple[Column, ...]:
        """A table's columns; none if it is not there."""
        entry = self.entry(table)
        if entry is None or self.table_name(entry) != table:
            return ()
        if files := self.files(table):
            return files.columns
        if entry not in self._columns:
            collated = _column_definitions(entry.definition, "COLLATE")
            collations = {name: ".".join(dotted_name(tokens)) for name, tokens in collated.items()}
            relation = self.connection.sql(f"FROM {entry.sql}")
            self._columns[entry] = tuple(
                Column(name, str(kind), collations.get(fold(name), ""))
                for name, kind in zip(relation.columns, relation.types, strict=True)
            )
        return self._columns[entry]

    def generated(self, table: TableName) -> dict[str, Sequence[Token]]:
        """The expressions of a table's generated columns."""
        entry = self.entry(table)
        return _column_definitions(entry.definition, "GENERATED") if entry and not entry.is_view else {}

    def is_momentary(self, reach: Reach) -> bool:
        """Whether a text may have another value tomorrow, or in another session."""
        return bool(reach.calls & self.functions.momentary or reach.words & _MOMENTARY_WORDS)

    def misreads_division(self, ddl: Sequence[Token]) -> bool:
        """Whether a view's DDL would now be parsed as another view: integer_division turns each / into //."""
        return any(token.text == "/" for token in ddl) and self.settings["integer_division"] == "True"

    def reach(self, tokens: Sequence[Token], into_views: bool = True) -> Reach:
        """Follow a text into macros and views. Names are matched by spelling alone, so it errs on the side of more."""
        words: set[str] = set()
        calls: set[str] = set()
        waiting = [_reach_of(tokens)]
        while waiting:
            inner = waiting.pop()
            macros = (self.functions.macros.get(name) for name in inner.calls - calls)
            entries = (entry for name in inner.words - words for entry in self.named(name) if into_views)
            texts = [*filter(None, macros), *(entry.definition for entry in entries if entry.is_view)]
            waiting += map(_reach_of_text, texts)
            words |= inner.words
            calls |= inner.calls
        return Reach(frozenset(words), frozenset(calls))

    @cached_property
    def has_triggers(self) -> bool:
        return bool(self._rows("SELECT 1 FROM duckdb_triggers() LIMIT 1"))

    @cached_property
    def has_collations(self) -> bool:
        return any("COLLATE" in entry.definition for entries in self._entries.values() for entry in entries)

    @cached_property
    def settings(self) -> dict[str, str]:
        return read_settings(self.connection)

    @cached_property
    def functions(self) -> Functions:
        return self._functions()

    @cached_property
    def current(self) -> tuple[str, str]:
        """The database and the schema in which an unqualified name is created."""
        ((database, schema),) = self._rows("SELECT current_database(), current_schema()")
        return database, schema

    @cached_property
    def _entries(self) -> dict[str, list[Entry]]:
        entries = defaultdict(list)
        for row in self._rows(
            """
            SELECT e.database_name, e.schema_name, name, coalesce(e.sql, ''), is_view,
                in_search_path(e.database_name, e.schema_name), s.parent_schema IS NOT NULL
            FROM (
                SELECT database_name, schema_name, schema_oid, table_name AS name, sql, false AS is_view
                FROM duckdb_tables()
                UNION ALL
                SELECT database_name, schema_name, schema_oid, view_name, sql, true
                FROM duckdb_views() WHERE NOT internal
            ) e LEFT JOIN duckdb_schemas() s ON s.oid = e.schema_oid
            """
        ):
            entries[fold(row[2])].append(Entry(*row))
        return dict(entries)

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()


def _reach_of(tokens: Sequence[Token]) -> Reach:
    return Reach(
        frozenset(token.name for token in tokens if token.kind in ("word", "string")),
        frozenset(token.name for token, following in pairwise(tokens) if following.text == "("),
    )


@lru_cache(maxsize=1024)
def _reach_of_text(sql: str) -> Reach:
    return _reach_of(tokenize(sql))


def _column_definitions(create_table: str, having: str) -> dict[str, Sequence[Token]]:
    """The columns whose definitions have a keyword, with what follows it. DuckDB tells some things only in the DDL."""
    tokens = tokenize(create_table) if having in create_table else []
    definitions = split(tokens[(find(tokens, "(") or 0) + 1 : find(tokens, ")")], ",")
    return {column[0].name: column[at + 1 :] for column in definitions if (at := find(column, having.lower()))}
