"""Tables and columns as values, and the settings that bear on what a text about them means."""

from dataclasses import dataclass, field
from typing import NamedTuple

import duckdb

from rolap.quoting import literal, quote

SCHEMA = "_rolap"
"""Where rolap keeps its own tables."""

EXPRESSION_SETTINGS = (
    "integer_division",
    "ieee_floating_point_ops",
    "error_on_division_by_zero",
    "old_implicit_casting",
    "regex_match_operator_semantics",
)
"""The settings that can change the value of any computed expression."""

ORDER_SETTINGS = ("default_order", "default_null_order")
_SETTINGS = (*EXPRESSION_SETTINGS, "TimeZone", "Calendar", "default_collation", *ORDER_SETTINGS, "search_path")


class TableName(NamedTuple):
    """A table of the warehouse itself, or a view over Parquet. The database, named after the file, is left out."""

    schema: str
    name: str

    def __str__(self) -> str:
        return self.name if self.schema == "main" else f"{self.schema}.{self.name}"


class Column(NamedTuple):
    name: str
    type: str
    collation: str = ""


@dataclass(frozen=True)
class Entry:
    """A table or a view, in any attached database."""

    database: str
    schema: str
    name: str
    definition: str = field(compare=False)
    is_view: bool = field(compare=False)
    on_path: bool = field(compare=False)
    in_nested_schema: bool = field(compare=False)

    @property
    def sql(self) -> str:
        return quote(self.database, self.schema, self.name)


def read_settings(connection: duckdb.DuckDBPyConnection) -> dict[str, str]:
    """The settings that bear on what a text means."""
    calls = ", ".join(f"current_setting({literal(name)})" for name in _SETTINGS)
    (values,) = connection.execute(f"SELECT {calls}").fetchall()
    return dict(zip(_SETTINGS, map(str, values), strict=True))
