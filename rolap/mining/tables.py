"""What operators return, and how a column keeps the SQL type that Arrow has no word for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

_SQL_TYPE = b"sql type"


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
    fields = [
        field.with_metadata({_SQL_TYPE: kind}) if (kind := types.get(field.name)) else field for field in table.schema
    ]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))


def side_by_side(left: pa.Table, right: pa.Table) -> pa.Table:
    return pa.Table.from_arrays([*left.columns, *right.columns], schema=pa.schema([*left.schema, *right.schema]))


def plain(column: Any) -> Any:
    """A column without its dictionary, if it has one, as an ENUM does."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
