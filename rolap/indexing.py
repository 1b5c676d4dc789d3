"""Building and describing a cube's index."""

from typing import get_args

from rolap.aggregates.state import State
from rolap.cubes import CubeStar
from rolap.errors import MaterializeError, suggestion
from rolap.index.upkeep import rankings_of, star_of
from rolap.maintenance import Work, maintain
from rolap.progress import Progress
from rolap.quoting import fold
from rolap.reports import Indexed, IndexedCubes
from rolap.store.indexes import Index, Order, subject_of


def create(state: State, cube: str | None, order: Order, progress: Progress) -> Indexed:
    """Index a cube or, with none named, all of them. An index that still fits is only brought up to date."""
    if order not in get_args(Order):
        raise MaterializeError(f"There is no order {order!r}.{suggestion(str(order), get_args(Order))}")
    cubes = list(state.model.cubes) if cube is None and state.model else []
    names, new = [], {}
    for star in [star_of(name, state) for name in cubes] or [star_of(cube, state)]:
        old = find(state, star.cube.name)
        names.append(old.name if old else star.cube.name)
        if not (old and _fits(old, star, order, state)):
            new[names[-1]] = order
    repair = [subject_of(name) for name in names if name not in new]
    outcome = maintain(state.session, Work(indexes=new, repair=repair), progress)
    for subject in repair:
        if reason := outcome.failed.get(subject):
            raise MaterializeError(f"Can't build {subject}: {reason}.")
    state, built = State(state.session), {index.name for index in outcome.built_indexes}
    reports = [_report(require(state, name), name in built) for name in names]
    return _together(reports) if reports[1:] else reports[0]


def find(state: State, cube: str) -> Index | None:
    return next((index for index in state.indexes if fold(index.name) == fold(cube)), None)


def require(state: State, cube: str) -> Index:
    if index := find(state, cube):
        return index
    raise MaterializeError(f"There is no index of {cube!r}.{suggestion(cube, (i.name for i in state.indexes))}")


def _fits(index: Index, star: CubeStar, order: Order, state: State) -> bool:
    """Whether it has this order, and the keys and the columns that the cube has now."""
    return (
        (index.fact, index.order) == (star.fact.source, order)
        and [field.columns for field in index.fields if field.kind == "key"] == list(rankings_of(star))
        and {*index.columns, *index.omitted} == set(state.session.catalog.columns(index.fact))
    )


def _report(index: Index, is_new: bool) -> Indexed:
    omitted = [column.name for column in index.omitted]
    return Indexed(index.name, index.rows, index.bytes, omitted, "built" if is_new else "kept")


def _together(reports: list[Indexed]) -> IndexedCubes:
    return IndexedCubes(
        cube=", ".join(report.cube for report in reports),
        rows=sum(report.rows for report in reports),
        bytes=sum(report.bytes for report in reports),
        omitted=[f"{report.cube}.{column}" for report in reports for column in report.omitted],
        action="built" if any(report.action == "built" for report in reports) else "kept",
        cubes=reports,
    )
