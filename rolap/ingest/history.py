"""The record of loads, which keeps a file from being appended twice.

A load is current until its table is replaced, emptied or dropped. Only current loads hold a file back.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from datetime import datetime

from rolap.catalog import SCHEMA, TableName
from rolap.errors import LoadError
from rolap.store import schema
from rolap.store.database import Effects
from rolap.store.session import Session

_LOADS = TableName(SCHEMA, "loads")
_COLUMNS = (
    "schema_name VARCHAR, table_name VARCHAR, source VARCHAR, is_file BOOLEAN, part VARCHAR, checksum VARCHAR,"
    " expressions VARCHAR, mode VARCHAR, rows BIGINT, rejected BIGINT, loaded_at TIMESTAMP, is_current BOOLEAN"
)
_OF_TABLE = "is_current AND lower(schema_name) = lower(?) AND lower(table_name) = lower(?)"


@dataclass(frozen=True)
class Identity:
    """What a source is known by. The same bytes give other rows from another sheet, or under other expressions."""

    source: str  # a file's full path, or what else the source is called
    is_file: bool
    part: str
    checksum: str | None
    expressions: str

    def has_rows_of(self, other: "Identity") -> bool:
        content = (self.checksum, self.part, self.expressions)
        return self.checksum is not None and content == (other.checksum, other.part, other.expressions)

    def has_path_of(self, other: "Identity") -> bool:
        return self.is_file and (self.source, self.part) == (other.source, other.part)


def loads_sql(session: Session) -> str:
    """The query behind `rolap_loads`."""
    catalog = session.catalog
    stored = catalog.sql(_LOADS) if catalog.entry(_LOADS) else f"(SELECT unnest(NULL::STRUCT({_COLUMNS})) LIMIT 0)"
    return (
        "SELECT CASE schema_name WHEN 'main' THEN '' ELSE schema_name || '.' END || table_name AS table_name,"
        f" source, nullif(part, '') AS part, checksum, mode, rows, rejected, loaded_at FROM {stored}"
    )


def earlier_loads(session: Session, table: TableName) -> dict[Identity, datetime]:
    """The current loads that gave the table rows, and when each was last made."""
    if not session.catalog.entry(_LOADS):
        return {}
    rows = session.rows(
        f"SELECT source, is_file, part, checksum, expressions, loaded_at FROM {session.catalog.sql(_LOADS)}"
        f" WHERE {_OF_TABLE} AND rows > 0 ORDER BY loaded_at",
        list(table),
    )
    return {Identity(*identity): loaded_at for *identity, loaded_at in rows}


def reason_to_skip(name: str, new: Identity, earlier: dict[Identity, datetime]) -> str | None:
    """Why a source needn't be appended, if so. Raises if appending it may count rows twice."""
    for old, loaded_at in earlier.items():
        if new.has_rows_of(old):
            alias = "" if old.source == new.source else f" from {old.source}"
            return f"Skipped {name}: it was loaded{alias} on {_when(loaded_at)}. --force appends it again."
    for old, loaded_at in reversed(earlier.items()):
        if new.has_path_of(old):
            change = "with another --set" if old.checksum == new.checksum else "and has changed since"
            raise LoadError(
                f"{name} was loaded on {_when(loaded_at)} {change}, so appending it could count rows twice. "
                "Correct the table with --mode replace, --replace-where SQL or --mode upsert. "
                "If all of its rows are new, give --force."
            )
    return None


def record(
    session: Session, table: TableName, mode: str, loads: Sequence[tuple[Identity, int, int]], starts_over: bool
) -> None:
    """Add each source with its loaded and rejected rows, in the load's own transaction."""
    stored = session.catalog.sql(_LOADS)
    if not session.catalog.entry(_LOADS):
        with schema.maintenance(session):
            session.rows(f"CREATE TABLE {stored} ({_COLUMNS})")
    with session.writing(Effects()):
        if starts_over:
            session.rows(f"UPDATE {stored} SET is_current = false WHERE {_OF_TABLE}", list(table))
        for identity, rows, rejected in loads:
            session.rows(
                f"INSERT INTO {stored} VALUES ({'?, ' * 10} now() AT TIME ZONE 'UTC', true)",
                [*table, *astuple(identity), mode, rows, rejected],
            )


def _when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d at %H:%M} UTC"
