"""From fact rows to codes: which fields an index has, their members, and the stream of codes."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rolap.index.carriers import FLOATS, can_travel, carrier_for, carrier_of, float_codes, raw
from rolap.index.freshness import hash_of_members
from rolap.names import SCHEMA, Column, TableName
from rolap.query.joins import base_tables, star_sql
from rolap.query.refusal import Refusal
from rolap.query.star import Attribute, Table
from rolap.quoting import quote
from rolap.store.database import Effects
from rolap.store.indexes import CODE, Field
from rolap.store.seals import exact
from rolap.store.session import Session

Codes = list[NDArray[Any]]
"""An array for each field, in the narrowest type that holds its codes."""

ROW_GROUP = 122_880
"""The rows that DuckDB stores together, and can skip together."""

_CODE = quote(CODE.name)
_MOST_VALUES = 1_000_000
_LARGEST = 2**60  # so that a code, with its slack, never overflows
_LEAST_SLACK = 16


def choose_fields(session: Session, fact: TableName, keys: Sequence[tuple[Column, ...]]) -> list[Field]:
    """A field for each foreign key and for each other column that can be stored. None has members yet."""
    table, keyed = session.catalog.sql(fact), {column for key in keys for column in key}
    columns = [column for column in session.catalog.columns(fact) if column not in keyed and can_travel(column.type)]
    fields = {column: Field("float", (column,)) for column in columns if column.type in FLOATS}
    numbers = [column for column in columns if column not in fields and carrier_of(column.type)]
    for column, extent in zip(numbers, _extents(session, table, numbers), strict=True):
        if extent is not None:
            low, high = (extent[0], extent[-1]) if extent else (0, 0)
            # The slack is for later rows with smaller values.
            fields[column] = _covering(Field("number", (column,), base=low - (high - low) - _LEAST_SLACK), extent)
    if others := [column for column in columns if column not in fields]:
        counts = ", ".join(f"approx_count_distinct({quote(column.name)})" for column in others)
        (distinct,) = session.rows(f"SELECT {counts} FROM {table}")
        fields |= {c: Field("value", (c,)) for c, count in zip(others, distinct, strict=True) if count <= _MOST_VALUES}
    return [*(Field("key", key) for key in keys), *(fields[column] for column in columns if column in fields)]


def with_members(session: Session, field: Field, fact: Table, ranking: Sequence[Attribute]) -> Field:
    """Number a field's distinct values in the order of some attributes. The order is only a matter of speed."""
    tables = base_tables(session.catalog)
    own = [Attribute(fact, column) for column in field.columns]
    joins = dict.fromkeys(step for attribute in ranking for step in attribute.table.path)
    distinct = _distinct(field, tables(fact))
    star = star_sql([fact, *joins], [*own, *ranking], lambda table: distinct if table == fact else tables(table))
    order = ", ".join(f"{attribute.sql} ASC NULLS LAST" for attribute in (*ranking, *own))
    columns = ", ".join(f"{a.sql} AS {quote(column.name)}" for a, column in zip(own, field.columns, strict=True))
    members = TableName(SCHEMA, f"members_{uuid4().hex[:12]}")
    count = session.value(
        f"CREATE TABLE {session.catalog.sql(members)} AS"
        f" SELECT CAST(row_number() OVER (ORDER BY {order}) - 1 AS INTEGER) AS {_CODE}, {columns} FROM {star}"
    )
    session.changed(Effects(reshapes=True))
    return _with_count(session, replace(field, members=members), count)


def extended(session: Session, fields: Sequence[Field], rows: str) -> list[Field]:
    """The fields with codes for these rows too. Raises Refusal, having changed nothing, if there can be none."""
    numbers = [field for field in fields if field.kind == "number"]
    extents = dict(zip(numbers, _extents(session, rows, [field.columns[0] for field in numbers]), strict=True))
    wider = {}
    for field, extent in extents.items():
        if extent is None or (extent and extent[0] <= field.base):
            name = field.columns[0].name
            raise Refusal(f"it is stale, because new values of {name} lie far outside the old ones; refresh it")
        wider[field] = _covering(field, extent)
    return [_with_new_members(session, field, rows) if field.members else wider.get(field, field) for field in fields]


def encode(session: Session, fields: Sequence[Field], rows: str) -> Generator[Codes, None, None]:
    """The codes of a relation's rows, a batch at a time. The connection is busy until this ends or is closed."""
    items, joins = [], ""
    for at, field in enumerate(fields):
        if field.members:
            items.append(f"code_{at}.{_CODE}")
            joins += f" JOIN {session.catalog.sql(field.members)} AS code_{at} ON {_same(field, 'facts', f'code_{at}')}"
        else:
            items.append(f"CAST(facts.{quote(field.columns[0].name)} AS {carrier_for(field.columns[0]).sql})")
    relation = session.connection.sql(f"SELECT {', '.join(items)} FROM {rows} AS facts{joins}")
    with relation.to_arrow_reader(ROW_GROUP) as batches:
        for batch in batches:
            yield [_codes(field, *raw(column)) for field, column in zip(fields, batch.columns, strict=True)]


def code_type(field: Field) -> np.dtype[Any]:
    return (
        np.dtype(np.int64) if field.kind == "float" or field.most >= 2**32 else np.min_scalar_type(max(field.most, 0))
    )


def every_code(field: Field) -> NDArray[np.int64]:
    """Those of a number, NULL's first."""
    return np.append(0, np.arange(field.least, field.most + 1))


def values_of(field: Field, codes: NDArray[np.int64]) -> pa.Array:
    """What a number's codes stand for, in its carrier's type."""
    return carrier_for(field.columns[0]).array(codes + field.base, codes != 0)


def _codes(field: Field, values: NDArray[np.int64], known: NDArray[np.bool_] | None) -> NDArray[Any]:
    codes = float_codes(values) if field.kind == "float" else values - field.base
    return (codes if known is None else codes * known).astype(code_type(field), copy=False)


def _extents(session: Session, rows: str, columns: Sequence[Column]) -> list[range | None]:
    """From each column's least value to its greatest, as integers; None if they are too large."""
    if not columns:
        return []
    items = []
    for column in columns:
        name, carrier = quote(column.name), carrier_for(column).sql
        items += [f"TRY_CAST(min({name}) AS {carrier})", f"TRY_CAST(max({name}) AS {carrier})", f"count({name})"]
    found = session.connection.sql(f"SELECT {', '.join(items)} FROM {rows}").to_arrow_table().columns
    cells = [None if cell.null_count else int(raw(cell)[0][0]) for cell in found]

    def extent(low: int | None, high: int | None, count: int | None) -> range | None:
        if not count:
            return range(0)
        return None if low is None or high is None or max(-low, high) > _LARGEST else range(low, high + 1)

    return list(map(extent, cells[::3], cells[1::3], cells[2::3]))


def _covering(field: Field, values: range) -> Field:
    if not values:
        return field
    least, most = values[0] - field.base, values[-1] - field.base
    return replace(field, least=min(least, field.least or least), most=max(most, field.most))


def _with_new_members(session: Session, field: Field, rows: str) -> Field:
    assert field.members
    table = session.catalog.sql(field.members)
    added = session.value(
        f"INSERT INTO {table} SELECT {field.most} + row_number() OVER (), seen.* FROM {_distinct(field, rows)} AS seen"
        f" ANTI JOIN {table} AS known ON {_same(field, 'seen', 'known')}"
    )
    return _with_count(session, field, field.most + 1 + added) if added else field


def _with_count(session: Session, field: Field, count: int) -> Field:
    assert field.members
    session.vouch_for(field.members)
    return replace(field, most=count - 1, hash=hash_of_members(session, field))


def _distinct(field: Field, rows: str) -> str:
    return f"(SELECT {', '.join(quote(c.name) for c in field.columns)} FROM {rows}{group_exactly(field.columns)})"


def group_exactly(columns: Sequence[Column]) -> str:
    """A GROUP BY clause that keeps apart the values that are equal and yet differ."""
    parts = dict.fromkeys(part for column in columns for part in (quote(column.name), *exact(column)))
    return f" GROUP BY {', '.join(parts)}" if parts else ""


def _same(field: Field, left: str, right: str) -> str:
    pairs = (pair for column in field.columns for pair in zip(exact(column, left), exact(column, right), strict=True))
    return " AND ".join(f"({ours}) IS NOT DISTINCT FROM ({theirs})" for ours, theirs in pairs)
