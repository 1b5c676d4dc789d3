"""Levels: the distinct combinations of some attributes along one axis, and which codes have each.

A filter on `part.brand` is evaluated by DuckDB on the thousand brands, not on the million parts or on the facts. A
level is made by the query's own joins, from the members to the dimensions as they are now. So changes to a dimension
never make an index stale, and no answer depends on a hierarchy being true.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute
from numpy.typing import NDArray

from rolap.aggregates.design import table_name
from rolap.aggregates.state import State
from rolap.catalog import Column
from rolap.index import kernels
from rolap.index.carriers import BIGINT, Flags, carrier_for, inbound, narrow, outbound, raw, whole
from rolap.index.encoding import group_exactly
from rolap.index.numbering import numbering_of
from rolap.ptree import Ranges
from rolap.ptree.bits import Integers, Rows
from rolap.query.binder import Binder
from rolap.query.joins import base_tables, group_by, star_sql, where
from rolap.query.refusal import Refusal
from rolap.query.star import Attribute, Table, Term, attributes_of
from rolap.quoting import quote
from rolap.store.indexes import CODE, Field
from rolap.store.session import Session

ENTRY = quote("rolap entry")
"""The column that numbers a level's rows."""

_CODES = quote("rolap codes")
_SHORTEST_RUN = 4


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

    def __init__(self, state: State, axis: Axis, filters: Sequence[Term] = (), binder: Binder | None = None) -> None:
        """With `filters`, and the `binder` that has their constants, it drops the codes that fail them too."""
        session = state.session
        self._labels: dict[tuple[Attribute, ...], Labels] = {}
        self._values: dict[Attribute, tuple[NDArray[Any], Flags]] = {}
        # With a numbering the dimension is read alone, in half the time that it takes to join the members to it.
        read = [*axis.attributes, *attributes_of(filters)]
        numbering = numbering_of(state, axis.field, axis.joins[0]) if _is_in_one_dimension(axis, read) else None
        if numbering:
            (key,) = axis.joins[0].key
            tables, conditions, members = list(axis.joins), [numbering.covers(key)], ""
        else:
            key, tables, conditions = Attribute(axis.fact, CODE), [axis.fact, *axis.joins], []
            members, self._numbers = _members(session, axis.field)
        flags, others = [join.matched for join in axis.inner], base_tables(session.catalog)
        star = star_sql(tables, [key, *read, *flags], lambda table: others(table) if table.parent else members)
        conditions += [*(flag.sql for flag in flags), *(term.operand for term in filters)]
        names = "".join(f", {attribute.sql}" for attribute in axis.attributes)
        grouping = (
            f"SELECT CAST(row_number() OVER () - 1 AS INTEGER) AS {ENTRY},"
            f" list(CAST({key.sql} AS INTEGER)) AS {_CODES}{names} FROM {star}{where(conditions)}"
            f"{_group_by(session, axis.attributes)} HAVING count(*) > 0"
        )
        grouped = (binder.relation(grouping) if binder else session.connection.sql(grouping)).materialize()
        # The lists are large, so a level that is kept lets go of them.
        self._held = grouped if filters else grouped.select(f"{ENTRY}{names}").materialize()
        self.sql = f"({self._held.sql_query()})"
        lists = grouped.select(f"{_CODES}, {ENTRY}").to_arrow_table()
        codes, lengths = _flattened(lists.column(0))
        self.count = len(lists)
        self.of_code: Rows = np.full(max(axis.field.most, 0) + 1, self.count, np.uint32)
        codes = numbering.codes_of(codes) if numbering else codes
        entered = kernels.label(codes, lengths, raw(lists.column(1))[0], self.of_code)
        if np.count_nonzero(self.of_code < self.count) < entered:
            names = " or ".join(str(table_name(join)) for join in axis.joins)
            raise Refusal(f"a fact row joins more than one row of {names}; remove the duplicates")
        self.drops_codes = bool(axis.inner or filters) and entered < len(self.of_code)

    def ranges(self, passes: Flags) -> Ranges:
        """The codes of the entries that pass."""
        starts, entries = self._runs
        edges = kernels.changes(entries, passes.astype(np.uint32))
        edges = (edges if starts is None else starts.take(edges)).astype(np.int64)
        return Ranges(edges[::2], edges[1::2] - 1)

    @cached_property
    def _runs(self) -> tuple[Rows | None, Rows]:
        """Where each run of codes with one entry starts, with the end of the last; and each run's entry.

        Where the runs are short, as they are for a column in no hierarchy, each code is left to be its own.
        """
        starts = kernels.changes(self.of_code, np.arange(1, self.count + 2, dtype=np.uint32))
        if len(starts) * _SHORTEST_RUN > len(self.of_code):
            return None, self.of_code
        return starts.copy(), self.of_code.take(starts[:-1])

    def values(self, connection: duckdb.DuckDBPyConnection, attribute: Attribute) -> tuple[NDArray[Any], Flags]:
        """Each entry's text or integer, and whether it has one."""
        if attribute not in self._values:
            empty, kind = ("", np.object_) if attribute.type == "VARCHAR" else (0, np.int64)
            rows = sorted(connection.execute(f"SELECT {ENTRY}, {attribute.sql} FROM {self.sql}").fetchall())
            values = np.array([empty if value is None else value for _, value in rows], kind)
            self._values[attribute] = values, np.array([value is not None for _, value in rows], bool)
        return self._values[attribute]

    def labels(self, session: Session, attributes: tuple[Attribute, ...]) -> Labels:
        if attributes not in self._labels:
            columns = ", ".join(outbound(column_of(attribute)) for attribute in attributes)
            rows = f"{self.sql}{_group_by(session, attributes)}"
            found = session.connection.sql(f"SELECT list({ENTRY}), {columns} FROM {rows}").to_arrow_table()
            of_entry = np.zeros(self.count + 1, np.uint32)
            kernels.label(*_flattened(found.column(0)), np.arange(len(found)), of_entry)
            values = list(map(whole, found.columns[1:]))
            self._labels[attributes] = Labels(of_entry, values, len(found))
        return self._labels[attributes]


def identity(axis: Axis, state: State) -> object:
    """What a level is kept under: it holds for as long as its dimensions stay as they are."""
    session = state.session
    if session.in_transaction and axis.joins:
        return axis, state.version
    tables = map(table_name, axis.joins)
    return axis, *((session.database.last_rewritten(table), state.size(table)) for table in tables)


def expected_entries(session: Session, axis: Axis) -> int:
    """About how many entries a level would have, in a small part of the time that it takes to read it."""
    if not all(attribute.table.parent for attribute in axis.attributes) or len(_first_joins(axis)) > 1:
        return axis.field.most
    star = star_sql(axis.joins, axis.attributes, base_tables(session.catalog))
    names = ", ".join(attribute.sql for attribute in axis.attributes)
    return int(session.value(f"SELECT approx_count_distinct(hash({names})) FROM {star}"))


def column_of(attribute: Attribute) -> Column:
    """An attribute as a column of a relation that exposes it."""
    return (attribute.column or Column("", attribute.type))._replace(name=attribute.name)


def listed(session: Session, field: Field, codes: Integers, name: str) -> tuple[str, duckdb.DuckDBPyRelation]:
    """A subquery of some codes of a number with their values, and what must be held while it is in use."""
    column = field.columns[0]._replace(name=name)
    values = carrier_for(column).array(codes + field.base, codes != 0)
    held = session.connection.from_arrow(pa.Table.from_arrays([BIGINT.array(codes), values], ["code", "value"]))
    return f"(SELECT code AS {quote(CODE.name)}, {inbound('value', column)} FROM ({held.sql_query()}))", held


def _is_in_one_dimension(axis: Axis, read: Sequence[Attribute]) -> bool:
    """Whether all that is read is in one dimension and its snowflake, in which each fact has to find a row."""
    firsts = _first_joins(axis)
    return len(firsts) == 1 and firsts[0] in axis.inner and all(attribute.table.parent for attribute in read)


def _first_joins(axis: Axis) -> list[Table]:
    return [join for join in axis.joins if join.parent == axis.fact]


def _group_by(session: Session, attributes: Sequence[Attribute]) -> str:
    """Telling spellings apart takes time, so it is done only where they can differ."""
    if any(Binder(session.catalog).is_loose(attribute.term) for attribute in attributes):
        return group_exactly(list(map(column_of, attributes)))
    return group_by(attribute.sql for attribute in attributes)


def _members(session: Session, field: Field) -> tuple[str, duckdb.DuckDBPyRelation | None]:
    if field.members:
        return session.catalog.sql(field.members), None
    return listed(session, field, np.append(0, np.arange(field.least, field.most + 1)), field.columns[0].name)


def _flattened(lists: pa.ChunkedArray) -> tuple[NDArray[np.int32], Integers]:
    """The items of some lists of integers, and the length of each list."""
    array = whole(lists)
    return narrow(array.flatten()), raw(pyarrow.compute.list_value_length(array))[0]
