"""Running DuckDB's statements: reads from the best source, and writes so that no aggregate goes stale unseen."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import duckdb
from duckdb import DuckDBPyRelation
from duckdb.sqltypes import DuckDBPyType

from rolap.aggregates.state import State
from rolap.errors import Error, QueryError, is_interrupt
from rolap.maintenance import Work, maintain
from rolap.plan import Plan, Refused, Route, Source
from rolap.planner import Planned, Planner
from rolap.query.refusal import Refusal
from rolap.request import Text
from rolap.result import Reader, Row
from rolap.store.database import Effects
from rolap.store.effects import ANYTHING, effects_of
from rolap.store.log import is_loggable, run_logged
from rolap.store.session import Session

T = TypeVar("T")
Parameters = Mapping[str, Any]

_MOST_KNOWN_READS = 10_000


class Executor:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.planner = Planner(session)
        self.is_closed = False
        self._lock = threading.RLock()
        self._known_reads: set[str] = set()
        self._log_is_full = False

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Have the connection alone, and turn DuckDB's errors into rolap's."""
        with self._lock:
            if self.is_closed:
                raise Error("The warehouse is closed. Read results before closing it.")
            try:
                yield
            except duckdb.Error as error:
                raise QueryError(str(error)) from error

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            self.session.close()

    def run(self, text: Text, parameters: Parameters, route: Route) -> Reader:
        kind, effects = self._classify(text)
        if kind == "TRANSACTION":
            self.session.control(text.sql, text.tokens[0].word)
            reader = self.nothing()
        elif effects is None:
            return _Query(self, text, parameters, route)
        else:
            reader = self._write(text, parameters, route, effects)
        self.trim_log()
        return reader

    def explain(self, text: Text, parameters: Parameters, route: Route) -> Plan:
        before, query, after = ("", text, "") if self._classify(text)[1] is None else text.embedded or ("", None, "")
        if query is None:
            return Plan(text.sql, [])
        planned = self.planner.plan(query, parameters, route)
        if not planned.rewrite.only_reads:
            self.session.connection.sql(f"DESCRIBE {query.sql}", params=parameters or None)  # for its error, if any
        return Plan(before + (planned.rewritten() or [query.sql])[0] + after, planned.sources)

    def consistently(self, look: Callable[[State], T]) -> T:
        """Look at the aggregates over several statements, again if a commit comes in between."""
        while True:
            self.session.database.wait_for_writers()
            state = self.planner.state
            try:
                seen = look(state)
            except duckdb.Error as error:
                if is_interrupt(error) or self.session.in_transaction or state.version == self.session.version:
                    raise
            else:
                if self.session.in_transaction or state.version == self.session.version:
                    return seen

    def table(self, sql: str, *parameters: object) -> Reader:
        """A result made of values."""
        return _Held(self, self.session.connection.sql(sql, params=parameters))

    def nothing(self) -> Reader:
        return _Held(self, None)

    def trim_log(self) -> None:
        """Fold a change log that has outgrown its limit into the aggregates."""
        if self._log_is_full and not self.session.in_transaction:
            self._log_is_full = False
            with suppress(duckdb.TransactionException):  # another connection is at it
                maintain(self.session, Work())

    def _classify(self, text: Text) -> tuple[str, Effects | None]:
        if text.shape in self._known_reads:
            return "SELECT", None
        parsed = self.session.catalog.parse(text.sql)
        kind = "INVALID" if isinstance(parsed, str) else parsed.type.name
        if kind == "TRANSACTION":
            return kind, Effects()
        effects = effects_of(kind, text.tokens, self.session.catalog)
        if effects is None and len(self._known_reads) < _MOST_KNOWN_READS:
            self._known_reads.add(text.shape)
        return kind, effects

    def _write(self, text: Text, parameters: Parameters, route: Route, effects: Effects) -> Reader:
        session = self.session
        if session.read_only and not session.database.read_only and not session.in_transaction:
            with session.transaction():  # it shares a writable file, and only a READ ONLY transaction holds it back
                return self._write(text, parameters, route, effects)
        sources: list[Source] = []
        if text.embedded and (self.planner.state.aggregates or self.planner.state.indexes):
            planned = self.planner.plan(text.embedded[1], parameters, route)
            if done := self._attempt(lambda: self._write_rewritten(text, planned, effects)):
                return done
            sources = _from_base(planned.sources)
        is_logged = is_loggable(text.tokens, session.catalog) and self.planner.state.seals
        if is_logged and (done := self._attempt(lambda: self._write_logged(text, parameters))):
            return done
        return _Held(self, self._execute(text.sql, parameters, effects), sources)

    def _attempt(self, write: Callable[[], Reader | None]) -> Reader | None:
        """Try rolap's version of a write. If it fails, nothing has happened, and the user's own text decides."""
        can_retry = not self.session.in_transaction
        try:
            with self.session.transaction():
                self.session.pin_snapshot()
                return write()
        except duckdb.Error as error:
            if is_interrupt(error) or not can_retry:
                raise
            return None

    def _write_rewritten(self, text: Text, planned: Planned, effects: Effects) -> Reader | None:
        rewritten = planned.rewritten()
        if not (rewritten and text.embedded) or self.session.database.epoch != planned.state.version[0]:
            return None
        (before, _, after), (query, parameters) = text.embedded, rewritten
        with suppress(Refusal), planned.scanned(query) as sql:
            return _Held(self, self._execute(before + sql + after, parameters, effects), planned.sources)
        return None

    def _write_logged(self, text: Text, parameters: Parameters) -> Reader | None:
        logged = run_logged(self.session, text.sql, text.tokens, parameters)
        self._log_is_full |= bool(logged and logged.is_full)
        return _Held(self, logged.relation) if logged else None

    def _execute(self, sql: str, parameters: Parameters, effects: Effects) -> DuckDBPyRelation | None:
        with self.session.writing(effects):
            relation: DuckDBPyRelation | None = self.session.relation(sql, parameters or None)
            # DuckDB puts off a CALL or a PRAGMA that it takes for a read.
            return relation.materialize() if relation is not None and effects == ANYTHING else relation


@dataclass
class _Held:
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


class _Query:
    """A query, which is planned again if anything has been committed since it was last read."""

    def __init__(self, executor: Executor, text: Text, parameters: Parameters, route: Route) -> None:
        self._executor, self._text, self._parameters, self._route = executor, text, parameters, route
        self._planned = executor.planner.plan(text, parameters, route, checks_later=True)
        self._fell_back = False
        # Binding it here raises its error at the call, and runs it once if it writes after all, as nextval() does.
        self._relation = None if self._planned.rewrite.only_reads else self._own_text(executor.session.relation)

    @property
    def sources(self) -> list[Source]:
        return _from_base(self._planned.sources) if self._fell_back else self._planned.sources

    def describe(self) -> tuple[list[str], list[DuckDBPyType]]:
        with self._executor.turn():
            # Binding a PIVOT reads the data, for its columns.
            if self._relation is None and "pivot" not in self._text.shape.lower():
                return _describe(self._own_text(self._executor.session.bind))
            return self._run(self._executor.session.bind, _describe)

    def read(self, take: Callable[[DuckDBPyRelation], T]) -> T:
        return self._timed(self._executor.session.bind, take)

    def fetchall(self) -> list[Row]:
        # This binds the statement once, where a relation binds it twice.
        rows: list[Row] = self._timed(self._executor.session.execute, lambda started: started.fetchall())
        return rows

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
        is_checked_after = self._planned.rewrite.template and not (is_retry or session.in_transaction)
        if self._planned.state.version != (session.known_version if is_checked_after else session.version):
            self._planned = self._executor.planner.plan(self._text, self._parameters, self._route)
        rewritten, self._fell_back = self._planned.rewritten(), False
        if rewritten:
            try:
                with self._planned.scanned(rewritten[0]) as sql:
                    value = take(start(sql, params=rewritten[1] or None))
                # Had a commit come in between, the aggregate and the rest of the query could be of different times.
                if session.in_transaction or self._planned.state.version == session.version:
                    return value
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


def _from_base(sources: list[Source]) -> list[Source]:
    """The sources of a plan that was not followed."""
    no = "the rewritten query failed or met a commit, so the query's own text was run"
    return [
        source
        if source.kind == "base"
        else replace(source, kind="base", name=source.fact, rows=source.fact_rows, refusals=(Refused(source.name, no),))
        for source in sources
    ]
