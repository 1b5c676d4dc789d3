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
from rolap.index import kernels
from rolap.index.carriers import BIGINT, Flags, can_travel, inbound, narrow, outbound, raw, whole
from rolap.index.encoding import every_code, group_exactly, values_of
from rolap.index.numbering import Numbering, numbering_of
from rolap.names import Column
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
_FEW_CODES = 100_000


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
        grouped = _grouped(axis, numbering, filters, binder or Binder(session.catalog), session)
        copied = [attribute for attribute in axis.attributes if can_travel(attribute.type)]
        found = grouped.select(", ".join([_CODES, ENTRY, *map(outbound, map(column_of, copied))])).to_arrow_table()
        self.count, self._entries = len(found), raw(found.column(1))[0]
        self._width = len(axis.attributes)
        self._columns = dict(zip(copied, map(whole, found.columns[2:]), strict=True))
        codes, lengths = _flattened(found.column(0))
        if len(codes) > _FEW_CODES and not filters:  # a level that is kept lets go of long lists
            grouped = grouped.select(f"* EXCLUDE ({_CODES})").materialize()
        self._held, self.sql = grouped, f"({grouped.sql_query()})"

        # The last code stands for all later ones too, so a level without entries needs only one.
        self.of_code: Rows = np.full(max(axis.field.most, 0) + 1 if self.count else 1, self.count, np.uint32)
        codes = numbering.codes_of(codes, session) if numbering and len(codes) else codes
        entered = kernels.label(codes, lengths, self._entries, self.of_code)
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

    def values(self, attribute: Attribute) -> tuple[NDArray[Any], Flags]:
        """Each entry's text or integer, and whether it has one."""
        if attribute not in self._values:
            empty, kind = ("", np.object_) if attribute.type == "VARCHAR" else (0, np.int64)
            found = np.array(self._columns[attribute].to_pylist(), np.object_)[self._entries.argsort()]
            known = np.not_equal(found, np.array(None))
            self._values[attribute] = np.where(known, found, empty).astype(kind), known
        return self._values[attribute]

    def labels(self, attributes: tuple[Attribute, ...]) -> Labels:
        if attributes not in self._labels:
            columns, numbers = [self._columns[attribute] for attribute in attributes], np.arange(self.count)
            if len(attributes) < self._width:  # so several entries may share a label
                firsts, numbers = _distinct_rows(columns)
                columns = [column.take(BIGINT.array(firsts)) for column in columns]
            of_entry = np.zeros(self.count + 1, np.uint32)
            of_entry[self._entries] = numbers
            self._labels[attributes] = Labels(of_entry, columns, len(columns[0]))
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
    table = pa.Table.from_arrays([BIGINT.array(codes), values_of(field, codes)], ["code", "value"])
    held = session.connection.from_arrow(table)
    return f"(SELECT code AS {quote(CODE.name)}, {inbound('value', column)} FROM ({held.sql_query()}))", held


def _grouped(
    axis: Axis, numbering: Numbering | None, filters: Sequence[Term], binder: Binder, session: Session
) -> duckdb.DuckDBPyRelation:
    """Each entry's number, its attributes, and a list of its codes; or, with a numbering, of its keys."""
    if numbering:
        (key,) = axis.joins[0].key
        tables, conditions, members = list(axis.joins), [numbering.covers(key)], ""
    else:
        key, tables, conditions = Attribute(axis.fact, CODE), [axis.fact, *axis.joins], []
        members, _held = _members(session, axis.field)
    flags, others = [join.matched for join in axis.inner], base_tables(session.catalog)
    read = [key, *axis.attributes, *attributes_of(filters), *flags]
    star = star_sql(tables, read, lambda table: others(table) if table.parent else members)
    conditions += [*(flag.sql for flag in flags), *(term.operand for term in filters)]
    names = "".join(f", {attribute.sql}" for attribute in axis.attributes)
    return binder.relation(
        f"SELECT CAST(row_number() OVER () - 1 AS INTEGER) AS {ENTRY},"
        f" list(CAST({key.sql} AS INTEGER)) AS {_CODES}{names} FROM {star}{where(conditions)}"
        f"{_group_by(binder, axis.attributes)} HAVING count(*) > 0"
    ).materialize()


def _distinct_rows(columns: Sequence[pa.Array]) -> tuple[Integers, Integers]:
    """Where each distinct row first comes, and which of those each row is. Values are compared byte for byte."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        encoded = column.dictionary_encode(null_encoding="encode")
        combined = numbers * len(encoded.dictionary) + narrow(encoded.indices)
        _, firsts, numbers = np.unique(combined, return_index=True, return_inverse=True)
    return firsts, numbers


def _is_in_one_dimension(axis: Axis, read: Sequence[Attribute]) -> bool:
    """Whether all that is read is in one dimension and its snowflake, in which each fact has to find a row."""
    firsts = _first_joins(axis)
    return len(firsts) == 1 and firsts[0] in axis.inner and all(attribute.table.parent for attribute in read)


def _first_joins(axis: Axis) -> list[Table]:
    return [join for join in axis.joins if join.parent == axis.fact]


def _group_by(binder: Binder, attributes: Sequence[Attribute]) -> str:
    """Telling spellings apart takes time, so it is done only where they can differ."""
    if any(binder.is_loose(attribute.term) for attribute in attributes):
        return group_exactly(list(map(column_of, attributes)))
    return group_by(attribute.sql for attribute in attributes)


def _members(session: Session, field: Field) -> tuple[str, duckdb.DuckDBPyRelation | None]:
    if field.members:
        return session.catalog.sql(field.members), None
    return listed(session, field, every_code(field), field.columns[0].name)


def _flattened(lists: pa.ChunkedArray) -> tuple[NDArray[np.int32], Integers]:
    """The items of some lists of integers, and the length of each list."""
    array = whole(lists)
    return narrow(array.flatten()), raw(pyarrow.compute.list_value_length(array))[0]
