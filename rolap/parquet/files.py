"""A view over Parquet files, on the files that it had when they were listed."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, TypeVar

import duckdb

from rolap.errors import is_interrupt
from rolap.names import Column, read_settings
from rolap.parquet.listing import File, Listing
from rolap.parquet.view import ZONE_SETTINGS, ParquetView, escaped, settings_read, with_files
from rolap.quoting import fold, literal

if TYPE_CHECKING:
    from rolap.catalog import Catalog

T = TypeVar("T")

_PARTITION = re.compile(r"(?<![^/\\])([^/\\=?]+)=[^/\\=?]*(?=[/\\])")


class Files:
    """What can't be read, because a file is gone or only half written, is None or empty, and never an error."""

    def __init__(self, view: ParquetView, catalog: Catalog) -> None:
        self.view = view
        self._catalog = catalog
        for scan in view.scans:
            if scan.patterns not in catalog.listings:
                catalog.listings[scan.patterns] = Listing(catalog.connection, scan.patterns)
        listings = [catalog.listings[scan.patterns] for scan in view.scans]
        self.names = [[file.name for file in listing.files] for listing in listings]
        self.listed: list[File] = [file for listing in listings for file in listing.files]

    @cached_property
    def sql(self) -> str:
        """A subquery of the view's rows."""
        return self.view.subquery(self.names)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return self._describe(f"FROM {self.sql}")

    @cached_property
    def scanned_columns(self) -> tuple[Column, ...]:
        """The columns of its scans. Their types follow from the first file or from all, so a new one can alter them."""
        return tuple(column for scan in self.view.scans for column in self._describe(with_files(scan.sql, self.names)))

    @cached_property
    def is_appendable(self) -> bool:
        """Whether the rows of some files can be read apart from the others', by DuckDB's column `filename`."""
        if not self.view.is_row_wise:
            return False
        is_hidden = any(fold(column.name) == "filename" for column in self.scanned_columns)
        option = self.view.scans[0].options.get("filename", "false")
        return option in ("true", "1") or (option in ("false", "0") and not is_hidden)

    def meaning(self, mixes_zones: bool) -> int:
        """A hash of all that decides which rows a file gives, besides the file."""
        view, columns = self.view, self.scanned_columns
        read = [column for column in columns if view.reads_unnamed_columns or fold(column.name) in view.words]
        partitions = sorted({partition_keys(file.name) for file in self.listed})
        settings = settings_read(view, [column.type for column in columns], self._catalog)
        zone = [self._catalog.settings[name] for name in ZONE_SETTINGS if mixes_zones]
        described = json.dumps([view.template, view.names, read, partitions, settings, zone])
        return int.from_bytes(sha256(described.encode()).digest()[:16])

    def mixes_zones(self, names: Collection[str]) -> bool:
        """Whether reading these files casts to or from zoned times, which DuckDB does in the session's time zone."""
        return any(
            stored != column.type and "TIME ZONE" in f"{stored} {column.type}"
            for column, stored in self.stored_types(names)
        )

    def stored_types(self, names: Collection[str]) -> list[tuple[Column, str | None]]:
        """The types that the scanned columns have in these files, and None where one lacks them. DuckDB casts them."""
        sql = """SELECT DISTINCT list((name, duckdb_type, coalesce(num_children, 0)) ORDER BY column_id)
            FROM parquet_schema(?) GROUP BY file_name"""
        patterns = list(map(escaped, names))
        found = self._ask(lambda cursor: cursor.execute(sql, [patterns]).fetchall()) if names else None
        schemas = [dict(_top_level(fields)) for (fields,) in found or ()]
        return [(column, schema.get(fold(column.name))) for schema in schemas for column in self.scanned_columns]

    def only(self, names: Collection[str]) -> str:
        """A subquery of the rows of some files. All are named, since the others have a say in the columns' types."""
        return self.view.subquery(self.names, f"filename IN ({', '.join(map(literal, names))})")

    def one_in(self, share: int) -> str:
        """A subquery of a steady, pseudo-random sample of the rows."""
        if self.is_appendable:
            return self.view.subquery(self.names, f"hash(hash(filename, file_row_number)) % {share} = 0")
        return f"(FROM {self.sql} QUALIFY hash(row_number() OVER ()) % {share} = 0)"

    @cached_property
    def rows(self) -> int | None:
        """Unless the view filters them, they are counted from the files' footers."""
        return self._count(self.sql)

    def rows_in(self, names: Collection[str]) -> int | None:
        return self._count(self.only(names))

    def _count(self, rows: str) -> int | None:
        return self._ask(lambda cursor: int(cursor.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0]))

    def _describe(self, sql: str) -> tuple[Column, ...]:
        def describe(cursor: duckdb.DuckDBPyConnection) -> tuple[Column, ...]:
            relation = cursor.sql(sql)
            return tuple(map(Column, relation.columns, map(str, relation.types)))

        return self._ask(describe) or ()

    def _ask(self, question: Callable[[duckdb.DuckDBPyConnection], T]) -> T | None:
        """Ask on a cursor with the connection's settings, where a failure can't end the user's transaction."""
        try:
            with self._catalog.connection.cursor() as cursor:
                for name, value in self._own_settings:
                    cursor.execute(f"SET SESSION {name} = {literal(value)}")
                return question(cursor)
        except duckdb.Error as error:
            if is_interrupt(error):
                raise
            return None

    @cached_property
    def _own_settings(self) -> Sequence[tuple[str, str]]:
        catalog = self._catalog
        with catalog.connection.cursor() as cursor:
            defaults = read_settings(cursor)
        return [item for item in catalog.settings.items() if item not in defaults.items() and item[0] != "search_path"]


def partition_keys(name: str) -> tuple[str, ...]:
    """The columns that a file's folders may give it, as in year=2026/."""
    return tuple(_PARTITION.findall(name))


def _top_level(fields: Sequence[tuple[str, str, int]]) -> Iterator[tuple[str, str]]:
    """Parquet lists a schema's root, and then each field before those inside it."""
    inside = 0
    for name, kind, children in fields[1:]:
        if not inside:
            yield fold(name), kind
        inside = max(inside - 1, 0) + children
