"""What stands behind a Result: a query to run at each read, or what a statement returned when it ran."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
from duckdb import DuckDBPyRelation
from duckdb.sqltypes import BIGINT, DuckDBPyType

from rolap.errors import is_interrupt
from rolap.plan import Refused, Route, Source
from rolap.query.binder import Parameters
from rolap.query.refusal import Refusal
from rolap.request import Text
from rolap.result import Row

if TYPE_CHECKING:
    from rolap.executor import Executor

T = TypeVar("T")


@dataclass
class Held:
    """What a statement returned when it ran."""

    executor: Executor
    relation: DuckDBPyRelation | None
    sources: list[Source] = field(default_factory=list)

    def describe(self) -> tuple[list[str], list[DuckDBPyType]]:
        return ([], []) if self.relation is None else self.read(_describe)

    def read(self, take: Callable[[DuckDBPyRelation], T]) -> T:
        with self.executor.turn():
            empty = "SELECT NULL::BOOLEAN AS Success LIMIT 0"
            return take(self.executor.session.connection.sql(empty) if self.relation is None else self.relation)

    def fetchall(self) -> list[Row]:
        return [] if self.relation is None else self.read(DuckDBPyRelation.fetchall)


@dataclass
class Counted:
    """The number of rows that a statement changed."""

    executor: Executor
    count: int
    sources: list[Source]

    def describe(self) -> tuple[list[str], list[DuckDBPyType]]:
        return ["Count"], [BIGINT]

    def read(self, take: Callable[[DuckDBPyRelation], T]) -> T:
        with self.executor.turn():
            return take(self.executor.session.bind(f'SELECT {self.count}::BIGINT AS "Count"'))

    def fetchall(self) -> list[Row]:
        return [(self.count,)]


class Query:
    """A query, which is planned again if anything has been committed since it was last read."""

    def __init__(self, executor: Executor, text: Text, parameters: Parameters, route: Route) -> None:
        self._executor, self._text, self._parameters, self._route = executor, text, parameters, route
        self._planned = executor.planner.plan(text, parameters, route, checks_later=True)
        self._fell_back = False
        # Binding it here raises its error at the call, and runs it once if it writes after all, as nextval() does.
        self._relation = None if self._planned.rewrite.only_reads else self._own_text(executor.session.relation)

    @property
    def sources(self) -> list[Source]:
        return from_base(self._planned.sources) if self._fell_back else self._planned.sources

    def describe(self) -> tuple[list[str], list[DuckDBPyType]]:
        session = self._executor.session
        with self._executor.turn():
            # Binding a PIVOT reads the data, for its columns.
            if self._relation is not None or "pivot" in self._text.shape.lower():
                return self._run(session.bind, _describe)
            return _describe(self._own_text(session.bind))

    def read(self, take: Callable[[DuckDBPyRelation], T]) -> T:
        return self._timed(self._executor.session.bind, take)

    def fetchall(self) -> list[Row]:
        # This binds the statement once at most, where a relation binds it twice.
        rows: list[Row] = self._timed(self._execute, lambda started: started.fetchall())
        return rows

    def _execute(self, sql: str, params: object) -> duckdb.DuckDBPyConnection:
        is_fixed = self._planned.rewrite.is_fixed and not self._fell_back
        return self._executor.session.execute(self._executor.planner.prepared(sql) if is_fixed else sql, params)

    def _timed(self, start: Callable[..., Any], take: Callable[[Any], T]) -> T:
        with self._executor.turn():
            began = time.perf_counter()
            value = self._run(start, take)
            asked = self._planned.rewrite.asked
            if self._fell_back:
                asked = [block._replace(aggregate=None) for block in asked]
            seconds = time.perf_counter() - began
            self._executor.session.database.history.record(asked, seconds)
            if wait := self._planned.rewrite.wait:
                wait.add(seconds)
            return value

    def _run(self, start: Callable[..., Any], take: Callable[[Any], T], is_retry: bool = False) -> T:
        if self._relation is not None:
            return take(self._relation)
        session = self._executor.session
        # A rewritten query's answer is checked afterwards, so Parquet files need no look before it too.
        is_checked_after = bool(self._planned.rewrite.template) and not is_retry
        if not self._executor.planner.still_holds(self._planned.state, is_checked_after):
            self._planned = self._executor.planner.plan(self._text, self._parameters, self._route)
        rewritten, self._fell_back = self._planned.rewritten(), False
        if rewritten:
            try:
                with self._planned.scanned(rewritten[0]) as sql:
                    value = take(start(sql, params=rewritten[1] or None))
                # Had a commit come in between, the aggregate and the rest of the query could be of different times.
                if session.in_transaction or self._planned.state.version == session.version:
                    return value
                del value  # an unread Arrow stream keeps the connection busy
            except duckdb.Error as error:
                if is_interrupt(error) or session.in_transaction:
                    raise
            except Refusal:
                pass  # an index's file has gone since it was planned, or its rows don't fit
            if is_checked_after and self._planned.state.version != session.version:
                return self._run(start, take, is_retry=True)
            self._fell_back = True
        return take(self._own_text(start))

    def _own_text(self, start: Callable[..., T]) -> T:
        return start(self._text.sql, params=self._parameters or None)


def _describe(relation: DuckDBPyRelation) -> tuple[list[str], list[DuckDBPyType]]:
    return relation.columns, relation.types


def from_base(sources: list[Source]) -> list[Source]:
    """The sources of a plan that was not followed."""
    no = "the rewritten query failed or met a commit, so the query's own text was run"
    return [
        source
        if source.kind == "base"
        else replace(source, kind="base", name=source.fact, rows=source.fact_rows, refusals=(Refused(source.name, no),))
        for source in sources
    ]
