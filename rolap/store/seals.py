"""Seals: proof of what a table held when its aggregates were last brought up to date.

A seal is the count of the rows and the sum of their hashes, over the columns that aggregates read. It *holds* if

    the table's first rows = the sealed rows + the signed rows of the change log

in which case any further rows, the tail, were appended. So an INSERT or a COPY needs no bookkeeping at all.

A view over Parquet is sealed by a list of its files, with a hash of its meaning. The tail is the files that are new.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from rolap.catalog import Catalog
from rolap.names import SCHEMA, Column, TableName
from rolap.quoting import fold, quote
from rolap.store import schema
from rolap.store.session import Session

SIGN = quote("rolap sign")
"""The log's extra column: 1 for a row that came, -1 for one that went."""


@dataclass(frozen=True)
class Seal:
    number: int
    table: TableName
    columns: tuple[Column, ...]
    has_log: bool  # as a fact table does
    has_snapshot: bool  # as a dimension does
    rows: int
    hash: int

    @property
    def log(self) -> TableName:
        return TableName(SCHEMA, f"log_{self.number}")

    @property
    def snapshot(self) -> TableName:
        return TableName(SCHEMA, f"snapshot_{self.number}")

    @property
    def manifest(self) -> TableName:
        return TableName(SCHEMA, f"files_{self.number}")

    @property
    def column_list(self) -> str:
        return ", ".join(quote(column.name) for column in self.columns)


@dataclass(frozen=True)
class Changes:
    """How a table whose seal holds differs from it."""

    seal: Seal
    rows: int  # in the table now
    appended: int
    logged: int
    new_files: tuple[str, ...] = ()  # of a view over Parquet; they hold the appended rows

    @property
    def count(self) -> int:
        return self.appended + self.logged

    def tail_sql(self, catalog: Catalog) -> str:
        """A SELECT of the appended rows, with the log's columns."""
        columns = f"1 AS {SIGN}, {self.seal.column_list}"
        if files := catalog.files(self.seal.table):
            return f"SELECT {columns} FROM {files.only(self.new_files)}"
        # Row ids only ever grow, but deletes leave holes, so the count of the earlier rows is just a lower bound.
        later = f"{catalog.sql(self.seal.table)} WHERE rowid >= {self.rows - self.appended}"
        first = f"SELECT rowid FROM {later} ORDER BY rowid DESC LIMIT 1 OFFSET {self.appended - 1}"
        return f"SELECT {columns} FROM {later} AND rowid >= ({first})"

    def signed_sql(self, catalog: Catalog) -> str:
        """A subquery of all the pending rows."""
        if self.new_files or (self.appended and not self.logged):
            return f"({self.tail_sql(catalog)})"
        log = f"SELECT {SIGN}, {self.seal.column_list} FROM {catalog.sql(self.seal.log)}"
        return f"({log} UNION ALL {self.tail_sql(catalog)})" if self.appended else f"({log})"

    def expected_hash(self, session: Session) -> int:
        """What the table's hash is now, if the seal holds."""
        pending = self.signed_sql(session.catalog)
        return self.seal.hash + (hash_of(session, pending, self.seal.columns, SIGN) if self.count else 0)


def read_seals(session: Session) -> dict[TableName, Seal]:
    seals = {}
    for number, schema_name, name, columns, has_log, has_snapshot, rows, total in schema.stored(session, "sealed", "*"):
        table, sealed = TableName(schema_name, name), tuple(Column(*column) for column in json.loads(columns))
        seals[table] = Seal(number, table, sealed, has_log, has_snapshot, rows, int(total))
    return seals


def fits(seal: Seal, catalog: Catalog) -> bool:
    """Whether the sealed columns are still there, with their types, and so are the log and the snapshot."""
    tables = [seal.table, *[seal.log] * seal.has_log, *[seal.snapshot] * seal.has_snapshot]
    return all(set(seal.columns) <= set(catalog.columns(table)) for table in tables)


def hides_row_ids(table: TableName, catalog: Catalog) -> bool:
    return any(fold(column.name) == "rowid" for column in catalog.columns(table))


def find_changes(session: Session, seal: Seal, rows: int | None = None) -> Changes | None:
    """What has happened to a table since it was sealed, or None if that can't be told. `rows` spares counting them."""
    catalog = session.catalog
    if not fits(seal, catalog):
        return None
    if catalog.files(seal.table) or catalog.entry(seal.manifest):
        return _find_new_files(session, seal)
    rows = rows or session.value(f"SELECT count(*) FROM {catalog.sql(seal.table)}")
    log = f"SELECT count(*), coalesce(sum({SIGN}), 0) FROM {catalog.sql(seal.log)}"
    ((logged, net),) = session.rows(log) if seal.has_log else [(0, 0)]
    changes = Changes(seal, rows, rows - seal.rows - net, logged)
    if changes.appended < 0 or (changes.appended and hides_row_ids(seal.table, catalog)):
        return None

    def check() -> bool:
        return hash_of(session, catalog.sql(seal.table), seal.columns) == changes.expected_hash(session)

    generated = catalog.generated(seal.table)
    if generated.keys() & {fold(column.name) for column in seal.columns}:
        # Such a column can change with no write at all. One generated column may read another, so all of them count.
        tokens = [token for expression in generated.values() for token in expression]
        reach = catalog.reach(tokens, into_views=False)
        if catalog.is_momentary(reach) or reach.calls & catalog.functions.volatile:
            return None
        is_zoned = any("TIME ZONE" in column.type for column in catalog.columns(seal.table))
        is_arithmetic = reach.calls <= {"as"} and all(t.kind != "symbol" or t.text in "()+-*" for t in tokens)
        if is_zoned or not is_arithmetic:
            return changes if check() else None
    return changes if session.seal_holds(seal.table, check) else None


def hash_of(session: Session, relation: str, columns: Iterable[Column], sign: str = "") -> int:
    row = f"{sign} * {row_hash(columns)}::HUGEINT" if sign else row_hash(columns)
    return int(session.value(f"SELECT coalesce(sum({row}), 0) FROM {relation}"))


def row_hash(columns: Iterable[Column]) -> str:
    # DuckDB combines the columns' hashes with XOR, which a sum could see through; hence the second hash.
    return f"hash(hash({', '.join(part for column in columns for part in exact(column))}))"


def exact(column: Column, *table: str) -> list[str]:
    """Expressions that tell a column's values apart.

    DuckDB hashes alike what compares equal, and also 0 and -1 in 128 bits, and [] and NULL.
    """
    name, kind = quote(*table, column.name), column.type
    if kind == "VARCHAR":
        return [f"encode({name})"]
    if kind in ("FLOAT", "DOUBLE"):
        return [name, f"signbit({name})"]
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION", "TUPLE", "VARIANT", "INTERVAL", "TIME WITH")):
        return [f"encode(CAST({name} AS VARCHAR))"]
    return [name, f"{name} < 0"] if kind.startswith(("HUGEINT", "DECIMAL")) else [name]


def _find_new_files(session: Session, seal: Seal) -> Changes | None:
    catalog = session.catalog
    files = catalog.files(seal.table)
    if not files or not catalog.entry(seal.manifest) or seal.hash not in map(files.meaning, (False, True)):
        return None
    sealed = set(session.rows(f"SELECT name, version FROM {catalog.sql(seal.manifest)}"))
    new = tuple(file.name for file in files.listed if file not in sealed)
    if not sealed <= set(files.listed) or (new and not files.is_appendable):
        return None
    appended = files.rows_in(new) if new else 0
    return None if appended is None else Changes(seal, seal.rows + appended, appended, 0, new)
