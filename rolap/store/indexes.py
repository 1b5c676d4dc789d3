"""A built index, and how its description is kept in the warehouse."""

import json
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

from rolap.names import SCHEMA, Column, TableName
from rolap.store import schema
from rolap.store.session import Session

Order = Literal["peano", "sorted", "load"]

CODE = Column("rolap code", "INTEGER")
"""The column that numbers the rows of a table of members."""

_MOST_LISTED_CODES = 2**18


@dataclass(frozen=True)
class Field:
    """Some columns of the fact table, stored as one integer *code* a row.

    - A `key` is a foreign key, and a `value` any column with few distinct values. Each distinct one, NULL included, is
      a row in a table of *members*, which gives its code. Keys are numbered in the order of their hierarchy.
    - A `number` is an integer, a decimal, a date or a timestamp. Its code is the distance from `base`, and 0 for NULL.
    - A `float` has its bits for a code, and 0 for NULL.
    """

    kind: Literal["key", "value", "number", "float"]
    columns: tuple[Column, ...]
    members: TableName | None = None
    hash: str = "0"  # of the members, which another tool could have damaged
    base: int = 0
    least: int = 0  # of the codes, leaving out a number's NULL
    most: int = -1

    @property
    def is_axis(self) -> bool:
        """Whether its codes can be listed, so that DuckDB can filter and group the list in the place of the rows."""
        return bool(self.members) or (self.kind == "number" and self.most < _MOST_LISTED_CODES)


class File(NamedTuple):
    """One of an index's files. None is ever changed: new content gets a new id."""

    id: str
    bytes: int
    written: int  # its modification time, in nanoseconds
    checksum: int


class Part(NamedTuple):
    """A segment: rows that were sorted together. `gone` lists those that have been deleted since."""

    file: File
    rows: int
    gone: File | None = None


@dataclass(frozen=True, eq=False)
class Index:
    """Unless it is stale, it holds the fact table as it was last sealed. It holds nothing of the dimensions."""

    name: str  # the cube's
    fact: TableName
    order: Order
    fields: tuple[Field, ...]
    omitted: tuple[Column, ...]  # the columns that could not be stored
    parts: tuple[Part, ...] = ()
    rows: int = 0
    stale: str | None = None  # why it could not be kept up to date
    refreshed_at: datetime | None = None

    @property
    def bytes(self) -> int:
        return sum(file.bytes for file in self.files)

    @property
    def subject(self) -> str:
        """What it is called beside the aggregates, in refusals and reports."""
        return subject_of(self.name)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(dict.fromkeys(column for field in self.fields for column in field.columns))

    @cached_property
    def files(self) -> list[File]:
        return [file for part in self.parts for file in (part.file, part.gone) if file]


def subject_of(cube: str) -> str:
    return f"index {cube}"


def read_indexes(session: Session) -> list[Index]:
    return [_index(*row) for row in schema.stored(session, "indexes", "*")]


def write_index(session: Session, index: Index) -> None:
    description = {key: value for key, value in asdict(index).items() if key not in ("name", "refreshed_at")}
    table = session.catalog.own("indexes")
    session.rows(f"DELETE FROM {table} WHERE name = ?", [index.name])
    session.rows(f"INSERT INTO {table} VALUES (?, ?, ?)", [index.name, index.refreshed_at, json.dumps(description)])


def erase_index(session: Session, index: Index) -> None:
    """Its files stay until the transaction has been committed."""
    for field in index.fields:
        if field.members:
            session.rows(f"DROP TABLE IF EXISTS {session.catalog.sql(field.members)}")
    session.rows(f"DELETE FROM {session.catalog.own('indexes')} WHERE name = ?", [index.name])


@lru_cache(maxsize=256)
def _index(name: str, refreshed_at: datetime, description: str) -> Index:
    stored = json.loads(description)
    return Index(
        name,
        TableName(*stored["fact"]),
        stored["order"],
        tuple(map(_field, stored["fields"])),
        tuple(Column(*column) for column in stored["omitted"]),
        tuple(Part(File(*file), rows, gone and File(*gone)) for file, rows, gone in stored["parts"]),
        stored["rows"],
        stored["stale"],
        refreshed_at,
    )


def _field(stored: dict[str, Any]) -> Field:
    columns = tuple(Column(*column) for column in stored["columns"])
    members = stored["members"] and TableName(SCHEMA, stored["members"][1])
    return Field(**{**stored, "columns": columns, "members": members})
