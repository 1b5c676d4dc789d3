"""Levels: the distinct combinations of some attributes along one axis, and which codes have each.

A filter on `part.brand` is evaluated by DuckDB on the thousand brands, not on the million parts or on the facts. A
level is made by the query's own joins, from the members to the dimensions as they are now. So changes to a dimension
never make an index stale, and no answer depends on a hierarchy being true.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import duckdb
import numpy as np
import pyarrow as pa

from rolap.aggregates.design import table_name
from rolap.aggregates.state import State
from rolap.catalog import Column
from rolap.index.carriers import BIGINT, carrier_for, inbound, outbound, raw
from rolap.index.description import CODE, Field
from rolap.index.encoding import group_exactly
from rolap.ptree.bits import Integers, Rows
from rolap.query.binder import Binder
from rolap.query.joins import base_tables, group_by, star_sql, where
from rolap.query.refusal import Refusal
from rolap.query.star import Attribute, Table
from rolap.quoting import quote
from rolap.store.session import Session

ENTRY = quote("rolap entry")
"""The column that numbers a level's rows."""

_CODES = quote("rolap codes")


@dataclass(frozen=True)
class Axis:
    """What a query needs of one field: the joins that start from it, and attributes of the field or of those."""

    field: Field
    fact: Table
    joins: tuple[Table, ...]
    inner: tuple[Table, ...]
    attributes: tuple[Attribute, ...]


@dataclass(frozen=True, eq=False)
class Labels:
    """The distinct values of the attributes that a query takes away from a level."""

    of_entry: Rows
    columns: Sequence[pa.Array]
    count: int


class Level:
    """Its rows are *entries*. One more, the last, is for the codes that an inner join drops."""

    def __init__(self, session: Session, axis: Axis) -> None:
        self._labels: dict[tuple[Attribute, ...], Labels] = {}
        field, tables, code = axis.field, base_tables(session.catalog), Attribute(axis.fact, CODE)
        members, self._numbers = _members(session, field)
        wanted = [code, *axis.attributes, *(join.matched for join in axis.inner)]
        star = star_sql([axis.fact, *axis.joins], wanted, lambda table: tables(table) if table.parent else members)
        names = "".join(f", {attribute.sql}" for attribute in axis.attributes)
        grouped = session.connection.sql(
            f"SELECT CAST(row_number() OVER () - 1 AS INTEGER) AS {ENTRY}, list({code.sql}) AS {_CODES}{names}"
            f" FROM {star}{where(join.matched.sql for join in axis.inner)}"
            f"{_group_by(session, axis.attributes)} HAVING count(*) > 0"
        ).materialize()
        self._held = grouped.select(f"{ENTRY}{names}").materialize()
        self.sql = f"({self._held.sql_query()})"
        lists = grouped.select(f"{_CODES}, {ENTRY}").to_arrow_table()
        codes, owners = _flattened(lists.column(0))
        self.count = len(lists)
        self.of_code: Rows = np.full(max(field.most, 0) + 1, self.count, np.uint32)
        self.of_code[codes] = raw(lists.column(1))[0][owners]
        if np.count_nonzero(self.of_code < self.count) < len(codes):
            names = " or ".join(str(table_name(join)) for join in axis.joins)
            raise Refusal(f"a fact row joins more than one row of {names}; remove the duplicates")
        self.drops_codes = bool(axis.inner) and len(codes) < len(self.of_code)

    @cached_property
    def runs(self) -> tuple[Integers, Rows]:
        """Where each run of codes with one entry starts, with the end of the last; and each run's entry."""
        starts = np.append(0, np.flatnonzero(self.of_code[1:] != self.of_code[:-1]) + 1)
        return np.append(starts, len(self.of_code)), self.of_code[starts]

    def labels(self, session: Session, attributes: tuple[Attribute, ...]) -> Labels:
        if attributes not in self._labels:
            columns = ", ".join(outbound(column_of(attribute)) for attribute in attributes)
            rows = f"{self.sql}{_group_by(session, attributes)}"
            found = session.connection.sql(f"SELECT list({ENTRY}), {columns} FROM {rows}").to_arrow_table()
            entries, owners = _flattened(found.column(0))
            of_entry = np.zeros(self.count + 1, np.uint32)
            of_entry[entries] = owners
            values = [column.combine_chunks() for column in found.columns[1:]]
            self._labels[attributes] = Labels(of_entry, values, len(found))
        return self._labels[attributes]


def identity(axis: Axis, state: State) -> object:
    """What a level is kept under: it holds for as long as its dimensions stay as they are."""
    session = state.session
    if session.in_transaction and axis.joins:
        return axis, state.version
    tables = map(table_name, axis.joins)
    return axis, *((session.database.last_rewritten(table), state.size(table)) for table in tables)


def column_of(attribute: Attribute) -> Column:
    """An attribute as a column of a relation that exposes it."""
    return (attribute.column or Column("", attribute.type))._replace(name=attribute.name)


def listed(session: Session, field: Field, codes: Integers, name: str) -> tuple[str, duckdb.DuckDBPyRelation]:
    """A subquery of some codes of a number with their values, and what must be held while it is in use."""
    column = field.columns[0]._replace(name=name)
    values = carrier_for(column).array(codes + field.base, codes != 0)
    held = session.connection.from_arrow(pa.Table.from_arrays([BIGINT.array(codes), values], ["code", "value"]))
    return f"(SELECT code AS {quote(CODE.name)}, {inbound('value', column)} FROM ({held.sql_query()}))", held


def _group_by(session: Session, attributes: Sequence[Attribute]) -> str:
    """Telling spellings apart takes time, so it is done only where they can differ."""
    if any(Binder(session.catalog).is_loose(attribute.term) for attribute in attributes):
        return group_exactly(list(map(column_of, attributes)))
    return group_by(attribute.sql for attribute in attributes)


def _members(session: Session, field: Field) -> tuple[str, duckdb.DuckDBPyRelation | None]:
    if field.members:
        return session.catalog.sql(field.members), None
    return listed(session, field, np.append(0, np.arange(field.least, field.most + 1)), field.columns[0].name)


def _flattened(lists: pa.ChunkedArray) -> tuple[Integers, Integers]:
    """The items of some lists of integers, and the number of the list that each is in."""
    whole = lists.combine_chunks()
    return raw(whole.flatten())[0], np.repeat(np.arange(len(whole)), raw(whole.value_lengths())[0])
