"""The record of loads, which keeps a file from being appended twice.

A load is current until a later one replaces its table's rows, or finds none. Only current loads hold a file back.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from datetime import datetime

from rolap.errors import LoadError
from rolap.names import SCHEMA, TableName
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


@dataclass(frozen=True, eq=False)
class Load:
    identity: Identity
    mode: str
    rows: int
    loaded_at: datetime

    @property
    def when(self) -> str:
        return f"{self.loaded_at:%Y-%m-%d at %H:%M} UTC"


def loads_sql(session: Session) -> str:
    """The query behind `rolap_loads`."""
    catalog = session.catalog
    stored = catalog.sql(_LOADS) if catalog.entry(_LOADS) else f"(SELECT unnest(NULL::STRUCT({_COLUMNS})) LIMIT 0)"
    return (
        "SELECT CASE schema_name WHEN 'main' THEN '' ELSE schema_name || '.' END || table_name AS table_name,"
        f" source, nullif(part, '') AS part, checksum, mode, rows, rejected, loaded_at FROM {stored}"
    )


def earlier_loads(session: Session, table: TableName) -> list[Load]:
    """The current loads that gave the table rows, the oldest first."""
    if not session.catalog.entry(_LOADS):
        return []
    found = session.rows(
        "SELECT source, is_file, part, checksum, expressions, mode, rows, loaded_at"
        f" FROM {session.catalog.sql(_LOADS)} WHERE {_OF_TABLE} AND rows > 0 ORDER BY loaded_at, rowid",
        list(table),
    )
    return [Load(Identity(*identity), mode, rows, loaded_at) for *identity, mode, rows, loaded_at in found]


def last_load_of(name: str, new: Identity, earlier: Sequence[Load]) -> Load | None:
    """The last load of the same rows. Raises if there is none, but appending may count rows twice even so."""
    if same := [load for load in earlier if new.has_rows_of(load.identity)]:
        return same[-1]
    for load in reversed(earlier):
        if new.has_path_of(load.identity):
            change = "with another --set" if load.identity.checksum == new.checksum else "and has changed since"
            raise LoadError(
                f"{name} was loaded on {load.when} {change}, so appending it could count rows twice. "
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
