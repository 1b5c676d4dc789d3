"""The table that a load fills."""

from dataclasses import dataclass

from rolap.errors import LoadError
from rolap.names import SCHEMA, TableName
from rolap.quoting import fold, quote
from rolap.store.session import Session


@dataclass(frozen=True)
class Slot:
    """A column that a load can fill."""

    name: str
    type: str
    is_required: bool = False
    has_default: bool = False


@dataclass(frozen=True)
class Target:
    """A table that is not there yet has no columns."""

    name: TableName
    sql: str
    columns: tuple[Slot, ...] = ()
    generated: tuple[str, ...] = ()
    primary_key: tuple[str, ...] = ()
    is_referenced: bool = False  # by another table's foreign key

    def create_sql(self, columns: list[Slot]) -> str:
        return f"CREATE TABLE {self.sql} ({', '.join(f'{quote(column.name)} {column.type}' for column in columns)})"


def find_target(session: Session, name: str) -> Target:
    """The warehouse's table `name` or `schema.name`, whether or not it exists."""
    catalog = session.catalog
    if session.read_only:
        raise LoadError("The warehouse is open read-only. Open it for writing to load data.")
    if not isinstance(name, str) or not all(name.split(".", 1)):
        raise LoadError(f"A table's name comes first, and {name!r} is not one.")
    parts = name.split(".", 1)
    if entry := catalog.resolve(parts):
        table = catalog.table_name(entry)
        if table is None or entry.is_view or table.schema == SCHEMA:
            raise LoadError(f"{name} is not one of the warehouse's own tables, so it can't be loaded into.")
        return _describe(session, table)
    schema = catalog.schema(parts[0] if len(parts) > 1 else catalog.current[1])
    if schema is None or schema == SCHEMA:
        raise LoadError(f"Can't create the table {name}: the warehouse has no schema for it. Create that first.")
    table = TableName(schema, parts[-1])
    return Target(table, catalog.sql(table))


def _describe(session: Session, table: TableName) -> Target:
    catalog = session.catalog
    place = [catalog.database, *table]
    types = {column.name: column.type for column in catalog.columns(table)}
    described = session.rows(
        "SELECT column_name, is_generated, NOT is_nullable, column_default IS NOT NULL FROM duckdb_columns()"
        " WHERE database_name = ? AND schema_name = ? AND table_name = ? ORDER BY column_index",
        place,
    )
    constraints = session.rows(
        "SELECT table_name, constraint_type, constraint_column_names, coalesce(referenced_table, '')"
        " FROM duckdb_constraints() WHERE database_name = ? AND schema_name = ?",
        place[:2],
    )
    keys = (tuple(key) for owner, kind, key, _ in constraints if (owner, kind) == (table.name, "PRIMARY KEY"))
    return Target(
        table,
        catalog.sql(table),
        tuple(Slot(name, types[name], *traits) for name, is_generated, *traits in described if not is_generated),
        tuple(name for name, is_generated, *_ in described if is_generated),
        next(keys, ()),
        any(fold(referenced) == fold(table.name) for *_, referenced in constraints),
    )
