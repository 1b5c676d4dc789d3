"""The codes of an integer foreign key as an array, so that a dimension's keys find theirs without a join."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rolap.aggregates.design import table_name
from rolap.aggregates.state import State
from rolap.index import kernels
from rolap.index.carriers import WHOLE_NUMBERS, narrow
from rolap.index.encoding import BATCH_ROWS
from rolap.index.memory import keep
from rolap.query.star import Attribute, Table
from rolap.quoting import quote
from rolap.store.indexes import CODE, Field
from rolap.store.session import Session

_MOST_PLACES_PER_MEMBER, _FEW_PLACES = 4, 2**17
_MOST_ROWS_PER_MEMBER = 2


@dataclass(frozen=True, eq=False)
class Numbering:
    least: int
    codes: NDArray[np.int32]  # by a key's distance from the least; -1 where no fact has that key

    def covers(self, key: Attribute) -> str:
        """The condition that a key has a place."""
        return f"{key.sql} BETWEEN {self.least} AND {self.least + len(self.codes) - 1}"

    def codes_of(self, keys: NDArray[np.int32]) -> NDArray[np.int32]:
        codes: NDArray[np.int32] = kernels.look_up(keys, self.least, self.codes)
        return codes


def numbering_of(state: State, field: Field, join: Table) -> Numbering | None:
    """None unless the join is on one integer whose values lie close together, and much of the dimension has facts."""
    if not field.members or len(field.columns) > 1 or len(join.on) > 1:
        return None
    if any(column.type not in WHOLE_NUMBERS for column in join.on[0]):
        return None
    if state.size(table_name(join)) > _MOST_ROWS_PER_MEMBER * (field.most + 1):
        return None
    return keep(state.session.catalog, field, _read, state.session, field)


def _read(session: Session, field: Field) -> Numbering | None:
    assert field.members
    key, members = quote(field.columns[0].name), session.catalog.sql(field.members)
    ((least, most),) = session.rows(f"SELECT min({key}), max({key}) FROM {members}")
    if least is None or max(-least, most) >= 2**31:
        return None
    if most - least > max(_FEW_PLACES, _MOST_PLACES_PER_MEMBER * field.most):
        return None
    places = f"SELECT CAST({key} - CAST({least} AS BIGINT) AS INTEGER), {quote(CODE.name)} FROM {members}"
    codes = np.full(most - least + 1, -1, np.int32)
    for batch in session.connection.sql(f"{places} WHERE {key} IS NOT NULL").to_arrow_table(BATCH_ROWS).to_batches():
        codes[narrow(batch.column(0))] = narrow(batch.column(1))
    return Numbering(least, codes)
