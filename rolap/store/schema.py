"""rolap's own tables in the warehouse. They are created by the first thing that is stored, never by opening."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rolap.errors import MaterializeError, OpenError
from rolap.names import SCHEMA, TableName
from rolap.quoting import quote
from rolap.store.database import Effects
from rolap.store.session import Session

FORMAT = 1

# Hashes are text, which every export format carries exactly.
_TABLES = {
    "format": "version INTEGER, generation BIGINT",
    "model": "toml VARCHAR",
    "sealed": "number INTEGER, schema VARCHAR, name VARCHAR, columns VARCHAR, has_log BOOLEAN, has_snapshot BOOLEAN,"
    " rows BIGINT, hash VARCHAR",
    "aggregates": "number INTEGER, name VARCHAR, refreshed_at TIMESTAMP, description VARCHAR",
    "indexes": "name VARCHAR, refreshed_at TIMESTAMP, description VARCHAR",
}


def _exists(session: Session) -> bool:
    return all(session.catalog.entry(TableName(SCHEMA, name)) for name in _TABLES)


def check_format(session: Session) -> None:
    catalog = session.catalog
    if catalog.entry(TableName(SCHEMA, "format")):
        version = session.value(f"SELECT max(version) FROM {catalog.own('format')}")
        if version is not None and version > FORMAT:
            raise OpenError(
                f"{session.database.path} was written by a newer rolap: it has format {version}, "
                f"and this version reads up to {FORMAT}. Upgrade rolap."
            )


def stored(session: Session, table: str, columns: str) -> list[tuple[Any, ...]]:
    is_there = session.catalog.entry(TableName(SCHEMA, table))
    return session.rows(f"SELECT {columns} FROM {session.catalog.own(table)} ORDER BY 1") if is_there else []


def insert(session: Session, table: str, rows: Sequence[Sequence[object]]) -> None:
    if columns := [list(column) for column in zip(*rows, strict=True)]:
        values = ", ".join("unnest(?)" for _ in columns)
        session.rows(f"INSERT INTO {session.catalog.own(table)} SELECT {values}", columns)


@contextmanager
def maintenance(session: Session) -> Iterator[None]:
    """A transaction that changes rolap's tables. Threads take turns."""
    if session.read_only:
        raise MaterializeError("The warehouse is open read-only. Open it for writing to change what rolap stores.")
    with session.database.maintenance, session.transaction(fails_outer=True), session.writing(Effects(reshapes=True)):
        if not _exists(session):
            _create(session)
        # Two transactions that both get here conflict, so neither builds on a state that the other is changing.
        session.rows(f"UPDATE {session.catalog.own('format')} SET generation = generation + 1")
        session.changed(Effects())
        yield


def drop_if_unused(session: Session) -> None:
    catalog = session.catalog
    listed = "SELECT table_name FROM duckdb_tables() WHERE database_name = ? AND schema_name = ?"
    names = {name for (name,) in session.rows(listed, [catalog.database, SCHEMA])} - {"format"}
    if not any(session.value(f"SELECT count(*) FROM {catalog.own(name)}") for name in names):
        session.rows(f"DROP SCHEMA {quote(catalog.database, SCHEMA)} CASCADE")


def _create(session: Session) -> None:
    catalog = session.catalog
    session.rows(f"CREATE SCHEMA IF NOT EXISTS {quote(catalog.database, SCHEMA)}")
    for name, columns in _TABLES.items():
        session.rows(f"CREATE TABLE IF NOT EXISTS {catalog.own(name)} ({columns})")
    session.rows(f"DELETE FROM {catalog.own('format')}")
    session.rows(f"INSERT INTO {catalog.own('format')} VALUES ({FORMAT}, 0)")
    session.changed(Effects(reshapes=True))
