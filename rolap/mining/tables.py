"""What operators return, and how a column keeps the SQL type that Arrow has no word for."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_SQL_TYPE = b"sql type"
_COLLATION = b"collation"


@dataclass(frozen=True)
class Added:
    """Columns to put after those of the operator's last input, row for row."""

    columns: pa.Table


@dataclass(frozen=True)
class Rowwise:
    """Added columns that are computed batch by batch, as the rows stream past.

    `apply` gets the columns in `reads`. It is called from several threads, and once with no rows, to learn its types.
    """

    reads: list[str]
    apply: Callable[[pa.Table], pa.Table]


def sql_type(field: pa.Field) -> str | None:
    """The type that the column had in DuckDB, or is to have there. Every column of an operator's input has one."""
    name: bytes | None = (field.metadata or {}).get(_SQL_TYPE)
    return name.decode() if name else None


def with_sql_types(table: pa.Table, /, **types: str | None) -> pa.Table:
    """Have DuckDB cast these columns when it takes the table: text to an ENUM, say."""
    return with_notes(table, _SQL_TYPE, types)


def collation(field: pa.Field) -> str:
    """What DuckDB ignores when it compares the column's texts: 'nocase', 'noaccent', both with a dot, or ''."""
    name: bytes = (field.metadata or {}).get(_COLLATION, b"")
    return name.decode()


def with_collations(table: pa.Table, collations: Mapping[str, str]) -> pa.Table:
    return with_notes(table, _COLLATION, collations)


def collated(column: Any, collation: str) -> Any:
    """Values that are the same wherever SQL takes the column's for equal."""
    if pa.types.is_floating(column.type):
        zero, nan = (pa.scalar(value, column.type) for value in (0.0, math.nan))
        return pc.if_else(pc.is_nan(column), nan, pc.add(column, zero))  # -0.0 is 0.0, and there is one NaN
    if column.type not in (pa.string(), pa.large_string()):
        return column
    if "noaccent" in collation:
        column = pc.replace_substring_regex(pc.utf8_normalize(column, "NFD"), r"\pM", "")
    return pc.utf8_lower(column) if "nocase" in collation else column


def with_notes(table: pa.Table, topic: bytes, notes: Mapping[str, str | None]) -> pa.Table:
    """Add to the metadata of these columns."""
    fields = [
        field.with_metadata({**(field.metadata or {}), topic: note}) if (note := notes.get(field.name)) else field
        for field in table.schema
    ]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))


def side_by_side(left: pa.Table, right: pa.Table) -> pa.Table:
    return pa.Table.from_arrays([*left.columns, *right.columns], schema=pa.schema([*left.schema, *right.schema]))


def plain(column: Any) -> Any:
    """A column without its dictionary, if it has one, as an ENUM does."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
