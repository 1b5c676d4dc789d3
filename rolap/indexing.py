"""Building and describing a cube's index."""

from typing import get_args

from rolap.aggregates.state import State
from rolap.errors import MaterializeError, suggestion
from rolap.index.upkeep import rankings_of, star_of
from rolap.maintenance import Work, maintain
from rolap.progress import Progress
from rolap.quoting import fold
from rolap.reports import Indexed
from rolap.store.indexes import Index, Order, subject_of


def create(state: State, cube: str | None, order: Order, progress: Progress) -> Indexed:
    """An index that is there already is only brought up to date, unless the cube's keys or columns have changed."""
    if order not in get_args(Order):
        raise MaterializeError(f"There is no order {order!r}.{suggestion(str(order), get_args(Order))}")
    star = star_of(cube, state)
    old = find(state, star.cube.name)
    is_same = (
        old is not None
        and (old.fact, old.order) == (star.fact.source, order)
        and [field.columns for field in old.fields if field.kind == "key"] == list(rankings_of(star))
        and {*old.columns, *old.omitted} == set(state.session.catalog.columns(old.fact))
    )
    name = old.name if old else star.cube.name
    work = Work(repair=[subject_of(name)]) if is_same else Work(indexes={name: order})
    outcome = maintain(state.session, work, progress)
    if reason := outcome.failed.get(subject_of(name)):
        raise MaterializeError(f"Can't build {subject_of(name)}: {reason}.")
    index = require(State(state.session), name)
    omitted = [column.name for column in index.omitted]
    return Indexed(name, index.rows, index.bytes, omitted, "built" if outcome.built_indexes else "kept")


def find(state: State, cube: str) -> Index | None:
    return next((index for index in state.indexes if fold(index.name) == fold(cube)), None)


def require(state: State, cube: str) -> Index:
    if index := find(state, cube):
        return index
    raise MaterializeError(f"There is no index of {cube!r}.{suggestion(cube, (i.name for i in state.indexes))}")
