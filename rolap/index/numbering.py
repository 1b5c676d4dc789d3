"""The codes of an integer foreign key as an array, so that a dimension's keys find theirs without a join."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rolap.aggregates.design import table_name
from rolap.aggregates.state import State
from rolap.index import kernels
from rolap.index.carriers import WHOLE_NUMBERS, narrow
from rolap.index.encoding import ROW_GROUP
from rolap.index.memory import keep
from rolap.query.star import Attribute, Table
from rolap.quoting import quote
from rolap.store.indexes import CODE, Field
from rolap.store.session import Session

_MOST_PLACES_PER_MEMBER, _FEW_PLACES = 4, 2**17
_MOST_ROWS_PER_MEMBER = 2


@dataclass(frozen=True)
class Numbering:
    field: Field
    least: int
    most: int

    def covers(self, key: Attribute) -> str:
        """The condition that a key has a place."""
        return f"{key.sql} BETWEEN {self.least} AND {self.most}"

    def codes_of(self, keys: NDArray[np.int32], session: Session) -> NDArray[np.int32]:
        """-1 where no fact has that key."""
        table = keep(session.catalog, self, self._table, session)
        codes: NDArray[np.int32] = kernels.look_up(keys, self.least, table)
        return codes

    def _table(self, session: Session) -> NDArray[np.int32]:
        """The codes, by a key's distance from the least."""
        key, members = _key_and_members(session, self.field)
        place = f"CAST({key} - CAST({self.least} AS BIGINT) AS INTEGER)"
        found = session.connection.sql(f"SELECT {place}, {quote(CODE.name)} FROM {members} WHERE {key} IS NOT NULL")
        codes = np.full(self.most - self.least + 1, -1, np.int32)
        for batch in found.to_arrow_table(ROW_GROUP).to_batches():
            codes[narrow(batch.column(0))] = narrow(batch.column(1))
        return codes


def numbering_of(state: State, field: Field, join: Table) -> Numbering | None:
    """None unless the join is on one integer whose values lie close together, and much of the dimension has facts."""
    if not field.members or len(field.columns) > 1 or len(join.on) > 1:
        return None
    if any(column.type not in WHOLE_NUMBERS for column in join.on[0]):
        return None
    if state.size(table_name(join)) > _MOST_ROWS_PER_MEMBER * (field.most + 1):
        return None
    return keep(state.session.catalog, field, _measure, state.session, field)


def _measure(session: Session, field: Field) -> Numbering | None:
    key, members = _key_and_members(session, field)
    ((least, most),) = session.rows(f"SELECT min({key}), max({key}) FROM {members}")
    if least is None or max(-least, most) >= 2**31:
        return None
    if most - least > max(_FEW_PLACES, _MOST_PLACES_PER_MEMBER * field.most):
        return None
    return Numbering(field, least, most)


def _key_and_members(session: Session, field: Field) -> tuple[str, str]:
    assert field.members
    return quote(field.columns[0].name), session.catalog.sql(field.members)
