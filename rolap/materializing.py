"""Making aggregates, and refreshing and dropping them along with indexes."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING

from rolap.aggregates.aggregate import Aggregate
from rolap.aggregates.choose import is_worthwhile
from rolap.aggregates.definition import Definition
from rolap.aggregates.design import Design, table_name
from rolap.aggregates.state import State
from rolap.cubes import level_names
from rolap.errors import MaterializeError, suggestion
from rolap.maintenance import Work, drop, maintain
from rolap.names import TableName
from rolap.progress import Progress, silent
from rolap.query.refusal import Refusal
from rolap.query.star import attributes_of
from rolap.quoting import fold
from rolap.reports import Built, Dropped, Refreshed
from rolap.store.indexes import Index
from rolap.store.session import Session

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_LONGEST_NAME = 60


@contextmanager
def scanning_on(spark: "str | SparkSession | None", session: Session) -> Iterator[None]:
    """Have Spark, if one is given, read the facts for whatever is built or refreshed in the block."""
    if spark is None:
        yield
        return
    from rolap.spark.scan import SparkScanner

    with SparkScanner(spark) as session.spark:
        try:
            yield
        finally:
            session.spark = None


def find(state: State, name: str) -> Aggregate | None:
    return next((aggregate for aggregate in state.aggregates if fold(aggregate.name) == fold(name)), None)


def require(state: State, name: str) -> Aggregate:
    if aggregate := find(state, name):
        return aggregate
    raise MaterializeError(f"There is no aggregate {name!r}.{suggestion(name, (a.name for a in state.aggregates))}")


def design(state: State, definition: Definition) -> Design:
    try:
        found = state.designer.design(definition)
    except Refusal as refusal:
        raise MaterializeError(f"Can't materialize {definition.name or 'that'}: {refusal}.") from refusal
    if state.session.spark and not state.session.catalog.files(fact := table_name(found.fact)):
        raise MaterializeError(f"{fact} is a table in DuckDB, and Spark reads only views over Parquet. Leave it out.")
    return found


def twin_of(state: State, definition: Definition, wanted: Design) -> Aggregate | None:
    """The aggregate that is there already, so that nothing is built twice."""
    rivals = [find(state, definition.name)] if definition.name else state.aggregates
    return next((rival for rival in rivals if rival and rival.design.substance == wanted.substance), None)


def create(
    state: State,
    definitions: Sequence[Definition],
    progress: Progress = silent,
    replacing: Collection[str] = (),
    budgets: Mapping[TableName, int] | None = None,
) -> list[Built]:
    """Build these in one transaction. One that has no name gets one, unless the same aggregate is there already."""
    names = {fold(aggregate.name) for aggregate in state.aggregates if aggregate.name not in replacing}
    new: list[Definition] = []
    kept: list[str] = []
    for definition in definitions:
        if definition.is_scaffold:
            new.append(replace(definition, name="a scan to share"))
            continue
        if not definition.view:  # which has a name, and is built even if it has a twin
            wanted = design(state, definition)
            if twin := twin_of(state, definition, wanted):
                kept.append(twin.name)
                continue
            definition = replace(definition, name=definition.name or default_name(wanted, names))
        elif state.session.in_transaction:
            design(state, definition)  # a refusal during the build would fail the whole transaction
        if fold(definition.name) in names:
            raise MaterializeError(
                f"There is already an aggregate {definition.name!r}. Drop it, or choose another name."
            )
        new.append(definition)
        names.add(fold(definition.name))
    if all(definition.is_scaffold for definition in new):
        new = []
    work = Work(new, repair=kept, drop=replacing, budgets=budgets or {})
    built = maintain(state.session, work, progress).built if new or kept else []
    now, fresh = State(state.session), {aggregate.name: aggregate for aggregate in built}
    stored = {aggregate.name: aggregate for aggregate in now.aggregates} if kept else fresh
    listed = [*(definition.name for definition in new if definition.name in fresh), *kept]
    return [report(stored.get(name) or require(now, name), now, name in fresh) for name in listed]


def refresh(
    state: State, aggregates: Sequence[Aggregate], indexes: Sequence[Index], rebuild: bool, progress: Progress = silent
) -> Refreshed:
    """Aggregates and indexes share the tables' seals, so they are refreshed together."""
    if not (names := _names(aggregates, indexes)):
        return Refreshed([], [], {})
    done = maintain(state.session, Work(rebuild=names) if rebuild else Work(repair=names), progress)
    return Refreshed(_names(done.merged, done.merged_indexes), _names(done.built, done.built_indexes), done.failed)


def remove(state: State, aggregates: Sequence[Aggregate], indexes: Sequence[Index]) -> Dropped:
    if names := _names(aggregates, indexes):
        drop(state.session, aggregates, indexes)
    return Dropped(names)


def report(aggregate: Aggregate, state: State, is_new: bool) -> Built:
    contents, fact_rows = aggregate.contents, state.size(aggregate.fact)
    large = [name for name, entries in contents.entries.items() if not is_worthwhile(entries, fact_rows)]
    note = None
    if large or not is_worthwhile(contents.rows, fact_rows):
        what = "It is" if not is_worthwhile(contents.rows, fact_rows) else f"Its {' and '.join(large)} is"
        note = f'{what} about as large as the data, so route="auto" will pass that over.'
    return Built(
        aggregate.name,
        level_names(aggregate.design, state),
        contents.rows,
        fact_rows,
        "built" if is_new else "kept",
        note,
    )


def default_name(design: Design, taken: Collection[str]) -> str:
    """Such as sales_by_state_month: the fact table, and the first key that each table gives."""
    firsts: dict[object, str] = {}
    for attribute in (attribute for key in design.levels for attribute in attributes_of([key])):
        if attribute.column:
            firsts.setdefault(attribute.table if attribute.table.parent else attribute, attribute.column.name)
    words = [design.fact.name, "by" if firsts else "total", *firsts.values()]
    while len(words) > 3 and len("_".join(words)) > _LONGEST_NAME:
        words.pop()
    stem = re.sub(r"\W+", "_", "_".join(words))[:_LONGEST_NAME].strip("_")
    return next(name for n in count(1) if fold(name := stem if n == 1 else f"{stem}_{n}") not in taken)


def _names(aggregates: Sequence[Aggregate], indexes: Sequence[Index]) -> list[str]:
    return [*(aggregate.name for aggregate in aggregates), *(index.subject for index in indexes)]
