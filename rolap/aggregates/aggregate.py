"""A built aggregate, and how its description is kept in the warehouse."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlglot import exp

from rolap.aggregates.definition import Definition
from rolap.aggregates.design import Design, table_name
from rolap.names import SCHEMA, Column, TableName
from rolap.query.dialect import Ref, parse
from rolap.query.meaning import Meaning
from rolap.query.partials import Partial
from rolap.query.star import Attribute, Table, Term
from rolap.store import schema
from rolap.store.session import Session

# Designs share their tables and attributes, so that each one's name and SQL are worked out once.
_table, _attribute = lru_cache(maxsize=4096)(Table), lru_cache(maxsize=4096)(Attribute)


@dataclass(frozen=True)
class Contents:
    """Facts about an aggregate's table."""

    rows: int = 0
    hash: int = 0  # of its partials, which an export or another tool could have damaged
    unsorted: int = 0  # rows that refreshes have put at the end
    entries: Mapping[str, int] = field(default_factory=dict)  # in each column of lists

    def plus(self, other: "Contents", sign: int = 1) -> "Contents":
        """After other rows have come or, with a sign of -1, gone."""
        entries = {name: count + sign * other.entries[name] for name, count in self.entries.items()}
        return Contents(self.rows + sign * other.rows, self.hash + sign * other.hash, self.unsorted, entries)


@dataclass(frozen=True, eq=False)
class Aggregate:
    """Unless it is stale, it holds the tables as they were last sealed."""

    number: int
    definition: Definition
    design: Design
    meaning: Meaning
    bits: Mapping[str, int]  # the length of each column of bitmaps
    contents: Contents = Contents()
    stale: str | None = None  # why it could not be kept up to date
    view_ddl: str | None = None  # by which its view is told from a later one of the same name
    refreshed_at: datetime | None = None

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def fact(self) -> TableName:
        return table_name(self.design.fact)

    @property
    def table(self) -> TableName:
        return TableName(SCHEMA, f"aggregate_{self.number}")

    @property
    def dictionaries(self) -> dict[Partial, TableName]:
        """The tables that number the values of each distinct count."""
        return {
            partial: TableName(SCHEMA, f"dictionary_{self.number}_{at}")
            for at, partial in enumerate(self.design.partials)
            if partial.needs_dictionary
        }


def read_aggregates(session: Session) -> list[Aggregate]:
    return [_aggregate(*row) for row in schema.stored(session, "aggregates", "*")]


def write_aggregates(session: Session, before: Collection[Aggregate], after: Collection[Aggregate]) -> None:
    """Change the stored descriptions from those of `before` to those of `after`."""
    if gone := ", ".join(str(aggregate.number) for aggregate in {*before} - {*after}):
        session.rows(f"DELETE FROM {session.catalog.own('aggregates')} WHERE number IN ({gone})")
    schema.insert(session, "aggregates", [_row(aggregate) for aggregate in {*after} - {*before}])


def drop_tables(session: Session, aggregate: Aggregate) -> None:
    for table in (aggregate.table, *aggregate.dictionaries.values()):
        session.rows(f"DROP TABLE IF EXISTS {session.catalog.sql(table)}")


def _row(aggregate: Aggregate) -> tuple[object, ...]:
    description = {
        "sql": aggregate.definition.sql,
        "view": aggregate.definition.view,
        "advised": aggregate.definition.is_advised,
        "view_ddl": aggregate.view_ddl,
        "meaning": aggregate.meaning,
        "bits": aggregate.bits,
        "contents": vars(aggregate.contents) | {"hash": str(aggregate.contents.hash)},
        "stale": aggregate.stale,
        "design": _describe(aggregate.design),
    }
    return aggregate.number, aggregate.name, aggregate.refreshed_at, json.dumps(description)


@lru_cache(maxsize=4096)
def _aggregate(number: int, name: str, refreshed_at: datetime, description: str) -> Aggregate:
    stored = json.loads(description)
    contents = stored["contents"]  # the hash of no rows may be stored as "None"
    return Aggregate(
        number,
        Definition(name, stored["sql"], stored["view"] and TableName(*stored["view"]), is_advised=stored["advised"]),
        _design(json.dumps(stored["design"])),
        stored["meaning"],
        stored["bits"],
        Contents(**contents | {"hash": int(contents["hash"]) if contents["rows"] else 0}),
        stored["stale"],
        stored["view_ddl"],
        refreshed_at,
    )


def _describe(design: Design) -> dict[str, Any]:
    """Tables and attributes are spelled out; expressions are SQL over the attributes' names."""
    tables = list(design.tables)
    return {
        "tables": [
            [table.source, table.parent and tables.index(table.parent), table.on, table.twin] for table in tables
        ],
        "attributes": {a.name: [tables.index(a.table), a.column] for a in design.attributes},
        "filters": [term.sql for term in design.filters],
        "keys": [term.sql for term in design.keys],
        "partials": [[partial.kind, [term.sql for term in partial.arguments]] for partial in design.partials],
        "columns": list(design.names.values()),
    }


@lru_cache(maxsize=4096)
def _design(description: str) -> Design:
    """Each refresh stores a new description of an aggregate, but its design and what that has worked out stay."""
    stored = json.loads(description)
    tables: list[Table] = []
    for source, parent, on, twin in stored["tables"]:
        pairs = tuple((Column(*theirs), Column(*ours)) for theirs, ours in on)
        tables.append(_table(TableName(*source), None if parent is None else tables[parent], pairs, twin))
    attributes = {
        name: _attribute(tables[table], column and Column(*column))
        for name, (table, column) in stored["attributes"].items()
    }
    plain = {attribute.sql: attribute.term for attribute in attributes.values()}

    def term(sql: str) -> Term:
        if sql in plain:
            return plain[sql]
        tree = parse(sql)
        for column in list(tree.find_all(exp.Column)):
            column.replace(_reference(column, attributes))
        return Term.of(tree)

    return Design(
        tables[0],
        tuple(tables[1:]),
        tuple(map(term, stored["filters"])),
        tuple(map(term, stored["keys"])),
        tuple(Partial(kind, tuple(map(term, arguments))) for kind, arguments in stored["partials"]),
        tuple(stored["columns"]),
    )


def _reference(column: exp.Column, attributes: Mapping[str, Attribute]) -> exp.Expr:
    return Ref(this=attributes[column.name]) if column.name in attributes else column
