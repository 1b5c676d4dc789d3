"""Sealing the tables anew, once everything that reads them is up to date."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count

from rolap.names import SCHEMA, Column, TableName
from rolap.store import schema
from rolap.store.database import Effects
from rolap.store.seals import SIGN, Changes, Seal, read_seals, row_hash
from rolap.store.session import Session


@dataclass(frozen=True)
class Use:
    """What aggregates read of a table."""

    columns: frozenset[Column] = frozenset()
    as_fact: bool = False
    as_dimension: bool = False

    def __or__(self, other: "Use") -> "Use":
        return Use(self.columns | other.columns, self.as_fact or other.as_fact, self.as_dimension or other.as_dimension)


def reseal(session: Session, uses: Mapping[TableName, Use], known: Mapping[TableName, Changes | None]) -> None:
    """Seal these tables as they are now, and no others. Where the changes are known, it costs only what changed."""
    catalog = session.catalog
    old = read_seals(session)
    new = []
    numbers = count(max((seal.number for seal in old.values()), default=0) + 1)
    for table, use in uses.items():
        seal, changes = old.get(table), known.get(table)
        columns = tuple(sorted(use.columns)) or catalog.columns(table)[:1]
        files = catalog.files(table)
        if files and seal and not changes and files.rows is None:
            new.append(old.pop(table))  # the files may come back
        elif files:
            fresh = Seal(next(numbers), table, columns, False, use.as_dimension, 0, 0)
            new.append(_seal_files(session, fresh, changes))
        elif seal and changes and _covers(seal, use):
            del old[table]
            new.append(_advance(session, changes))
        else:
            new.append(_create(session, Seal(next(numbers), table, columns, use.as_fact, use.as_dimension, 0, 0)))
        session.vouch_for(table)
    if any(seal.has_log for seal in old.values()):
        session.wait_for_logging()
    unused = {table for seal in old.values() for table in (seal.log, seal.snapshot)}
    unused |= _manifests(session) - {seal.manifest for seal in new if catalog.files(seal.table)}
    for table in unused:
        session.rows(f"DROP TABLE IF EXISTS {catalog.sql(table)}")
    session.rows(f"DELETE FROM {catalog.own('sealed')}")
    rows = [(s.number, *s.table, json.dumps(s.columns), s.has_log, s.has_snapshot, s.rows, str(s.hash)) for s in new]
    schema.insert(session, "sealed", rows)
    session.changed(Effects(reshapes=True))


def _seal_files(session: Session, seal: Seal, changes: Changes | None) -> Seal:
    catalog = session.catalog
    files = catalog.files(seal.table)
    assert files
    session.rows(
        f"CREATE OR REPLACE TABLE {catalog.sql(seal.manifest)} AS SELECT unnest(?) AS name, unnest(?) AS version",
        [[file.name for file in files.listed], [file.version for file in files.listed]],
    )
    if seal.has_snapshot:
        _take_snapshot(session, seal)
    rows = changes.rows if changes else session.value(f"SELECT count(*) FROM {files.sql}")
    if changes:  # the old files need not be opened
        mixes_zones = changes.seal.hash == files.meaning(mixes_zones=True) or files.mixes_zones(changes.new_files)
    else:
        mixes_zones = files.mixes_zones([file.name for file in files.listed])
    return replace(seal, rows=rows, hash=files.meaning(mixes_zones))


def _manifests(session: Session) -> set[TableName]:
    """All of them: a rolap that knows nothing of Parquet drops their seals, and leaves them behind."""
    listed = "SELECT table_name FROM duckdb_tables() WHERE database_name = ? AND schema_name = ?"
    names = session.rows(f"{listed} AND regexp_full_match(table_name, 'files_[0-9]+')", [session.database.name, SCHEMA])
    return {TableName(SCHEMA, name) for (name,) in names}


def _covers(seal: Seal, use: Use) -> bool:
    same_role = (seal.has_log, seal.has_snapshot) == (use.as_fact, use.as_dimension)
    return same_role and use.columns <= set(seal.columns)


def _advance(session: Session, changes: Changes) -> Seal:
    seal, catalog = changes.seal, session.catalog
    if not changes.count:
        return seal
    advanced = replace(seal, rows=changes.rows, hash=changes.expected_hash(session))
    if seal.has_log:
        session.rows(f"DELETE FROM {catalog.sql(seal.log)}")
    if seal.has_snapshot:
        _take_snapshot(session, seal)
    return advanced


def _create(session: Session, seal: Seal) -> Seal:
    catalog = session.catalog
    table = catalog.sql(seal.table)
    if seal.has_log:
        columns = f"1::TINYINT AS {SIGN}, {seal.column_list}"
        session.rows(f"CREATE OR REPLACE TABLE {catalog.sql(seal.log)} AS SELECT {columns} FROM {table} LIMIT 0")
    if seal.has_snapshot:
        _take_snapshot(session, seal)
    ((rows, total),) = session.rows(f"SELECT count(*), coalesce(sum({row_hash(seal.columns)}), 0) FROM {table}")
    return replace(seal, rows=rows, hash=total)


def _take_snapshot(session: Session, seal: Seal) -> None:
    snapshot, table = session.catalog.sql(seal.snapshot), session.catalog.sql(seal.table)
    session.rows(f"CREATE OR REPLACE TABLE {snapshot} AS SELECT {seal.column_list} FROM {table}")
