"""Loading data so that the aggregates follow: the bridge between `ingest` and the engine."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

import duckdb

from rolap import materializing
from rolap.aggregates.design import table_name
from rolap.cubes import column_names, find_table
from rolap.errors import Error, ModelError, is_interrupt
from rolap.executor import Executor
from rolap.ingest.days import CALENDAR_COLUMNS, insert_days_sql
from rolap.ingest.feed import workspace
from rolap.ingest.inference.audit import audit_table
from rolap.ingest.loader import Loaded, Loader
from rolap.ingest.options import Options, first_line
from rolap.ingest.target import find_target
from rolap.ingest.writing import tracking
from rolap.names import TableName
from rolap.progress import Progress, silent
from rolap.request import Text


def load(executor: Executor, table: str, sources: Sequence[Any], progress: Progress = silent, **given: Any) -> Loaded:
    options, session = Options.of(given), executor.session
    # Loads take turns, or two threads could both find that a file is new.
    with session.database.maintenance, workspace(session.connection) as space:
        options.check(space.spare)
        target = find_target(session, table)
        usual_key = _model_key(executor, target.name) if options.mode == "upsert" else ()
        with nullcontext() if progress is silent else tracking(session.connection):
            loaded = Loader(session, partial(_run, executor), target, usual_key, options, space, progress).load(sources)
    return _follow_up(executor, target.name, loaded, progress, only_adds=options.mode != "upsert")


def calendar(executor: Executor, table: str, start: date | str, end: date | str) -> Loaded:
    target = find_target(executor.session, table)
    insert = insert_days_sql(target, start, end)
    with executor.session.transaction():
        if not target.columns:
            _run(executor, target.create_sql(CALENDAR_COLUMNS))
        loaded = Loaded(str(target.name), _run(executor, insert), created=not target.columns)
    return _follow_up(executor, target.name, loaded, silent, only_adds=True)


def _run(executor: Executor, sql: str) -> int:
    reader = executor.run(Text.of(sql), {}, "base")
    return int(next(iter(reader.fetchall()), [0])[0])


def _model_key(executor: Executor, table: TableName) -> tuple[str, ...]:
    model, catalog = executor.planner.state.model, executor.session.catalog
    dimensions = model.dimensions.values() if model else ()
    return next((dimension.key for dimension in dimensions if find_table(catalog, dimension.table) == table), ())


def _follow_up(executor: Executor, table: TableName, loaded: Loaded, progress: Progress, only_adds: bool) -> Loaded:
    """Refresh and audit. The rows are in by now, so a failure here is only a note."""
    if loaded.rows or loaded.replaced:
        try:
            loaded = replace(loaded, notes=loaded.notes + _refresh(executor, table, progress))
            loaded = replace(loaded, findings=_audit(executor, table, loaded.rows if only_adds else None))
        except (Error, duckdb.Error) as error:
            if is_interrupt(error) or executor.session.in_transaction:
                raise
            note = f"The rows are loaded, but refreshing or auditing failed: {first_line(error)}. Answers stay right."
            loaded = replace(loaded, notes=[*loaded.notes, note])
    progress("Done", 1)
    return loaded


def _refresh(executor: Executor, table: TableName, progress: Progress) -> list[str]:
    state = executor.planner.state
    aggregates = [aggregate for aggregate in state.aggregates if table in map(table_name, aggregate.design.tables)]
    indexes = [index for index in state.indexes if index.fact == table]
    if not (aggregates or indexes):
        return []
    if executor.session.in_transaction:  # a refresh that failed would take the transaction with it
        return ["Queries see the new rows. Refresh after the commit to store them in aggregates and indexes."]
    report = materializing.refresh(
        state, aggregates, indexes, False, lambda step, done: progress(step, 0.9 + done / 10)
    )
    done = [*report.merged, *report.rebuilt]
    named = ", ".join(done) if len(done) <= 3 else f"{done[0]} and {len(done) - 1:,} more"
    notes = [f"Brought {named} up to date."] if done else []
    return notes + [f"{name} is stale and answers nothing: {reason}." for name, reason in report.failed.items()]


def _audit(executor: Executor, table: TableName, newest: int | None) -> tuple[str, ...]:
    """The orphans among the table's `newest` rows, which come last, or among all."""
    state, catalog = executor.planner.state, executor.session.catalog
    if state.model is None:
        return ()
    try:
        state.model.check(partial(column_names, catalog))
    except ModelError as error:
        return (f"Keys were not checked, because the model doesn't fit the tables: {error}",)
    skip = 0 if newest is None else state.size(table) - newest
    return audit_table(state.model, lambda name: find_table(catalog, name) == table, executor.session.rows, skip)
