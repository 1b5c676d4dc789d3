"""The user's tables, as DuckDB's catalog describes them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from rolap.catalog import Catalog
from rolap.ingest.names import column_list
from rolap.quoting import fold, quote

# Runs one read-only statement on the warehouse.
Rows = Callable[[str], list[tuple[Any, ...]]]

_OURS = "database_name = current_database() AND schema_name <> '_rolap'"


class Kind(Enum):
    """As much of a column's type as inference cares about."""

    INTEGER = auto()
    FRACTION = auto()
    TEXT = auto()
    DATE = auto()
    UUID = auto()
    OTHER = auto()


_TYPES = {
    Kind.INTEGER: r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|DECIMAL\(\d+,0\)",
    Kind.FRACTION: r"FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)",
    Kind.TEXT: r"VARCHAR( COLLATE .*)?|ENUM\(.*\)",
    Kind.DATE: r"DATE|TIMESTAMP[A-Z_ ]*",
    Kind.UUID: r"UUID",
}


@dataclass(frozen=True)
class ForeignKey:
    """A declared reference to a table in the same schema."""

    columns: tuple[str, ...]
    table: str
    key: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """A base table. `size` is DuckDB's estimate of its rows, which still counts deleted ones."""

    database: str
    schema: str
    name: str
    size: int
    columns: dict[str, Kind] = field(compare=False)
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()

    @property
    def sql(self) -> str:
        """The name in full, which no temporary table can hide."""
        return quote(self.database, self.schema, self.name)

    @property
    def model_name(self) -> str:
        """The name as a model gives it. The first dot ends the schema."""
        return self.name if self.schema == "main" and "." not in self.name else f"{self.schema}.{self.name}"

    def spell(self, names: Iterable[str]) -> tuple[str, ...]:
        """Those of the names that are columns here, in this table's spelling."""
        spellings = {fold(column): column for column in self.columns}
        return tuple(spellings[fold(name)] for name in names if fold(name) in spellings)

    def sample(self, by: Iterable[str], size: int) -> str:
        """A subquery of about `size` rows, the same each time. Rows that agree on `by` stay together."""
        return f"(FROM {self.sql} WHERE hash({column_list(by)}) % {self.size // size + 1} = 0)"


def read_tables(rows: Rows, views: Iterable[Table] = ()) -> list[Table]:
    """The current database's base tables, less rolap's own, together with the views that stand for tables."""
    columns: dict[int, dict[str, Kind]] = defaultdict(dict)
    for oid, name, data_type in rows(
        f"SELECT table_oid, column_name, data_type FROM duckdb_columns() WHERE {_OURS} ORDER BY column_index"
    ):
        columns[oid][name] = _kind(data_type)

    primary: dict[int, tuple[str, ...]] = {}
    foreign: dict[int, list[ForeignKey]] = defaultdict(list)
    for oid, constraint, names, target, key in rows(
        "SELECT table_oid, constraint_type, constraint_column_names, referenced_table, referenced_column_names "
        f"FROM duckdb_constraints() WHERE {_OURS} ORDER BY constraint_index"
    ):
        if constraint == "PRIMARY KEY":
            primary[oid] = tuple(names)
        elif constraint == "FOREIGN KEY":
            foreign[oid].append(ForeignKey(tuple(names), target, tuple(key)))

    tables = [
        Table(database, schema, name, size or 0, columns[oid], primary.get(oid, ()), tuple(foreign[oid]))
        for oid, database, schema, name, size in rows(
            "SELECT table_oid, database_name, schema_name, table_name, estimated_size FROM duckdb_tables() "
            f"WHERE {_OURS} AND NOT internal"
        )
    ]
    return sorted([*tables, *views], key=lambda table: (table.schema != "main", table.schema, table.name))


def parquet_views(catalog: Catalog) -> Iterator[Table]:
    """The views over Parquet files that can be read."""
    for view in catalog.parquet_views():
        if (files := catalog.files(view)) and files.rows is not None:
            yield Table(
                catalog.database, *view, files.rows, {column.name: _kind(column.type) for column in files.columns}
            )


def _kind(data_type: str) -> Kind:
    return next((kind for kind, pattern in _TYPES.items() if re.fullmatch(pattern, data_type, re.DOTALL)), Kind.OTHER)
