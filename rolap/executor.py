"""Running DuckDB's statements: reads from the best source, and writes so that no aggregate goes stale unseen."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

import duckdb
from duckdb import DuckDBPyRelation

from rolap.aggregates.state import State
from rolap.errors import Error, QueryError, is_interrupt
from rolap.maintenance import Work, maintain
from rolap.plan import Plan, Route, Source
from rolap.planner import Planned, Planner
from rolap.query.binder import Parameters
from rolap.query.refusal import Refusal
from rolap.readers import Counted, Held, Query, from_base
from rolap.request import Text
from rolap.result import Reader
from rolap.store.database import Effects
from rolap.store.effects import ANYTHING, effects_of
from rolap.store.log import is_loggable, run_logged
from rolap.store.session import Session
from rolap.tokens import may_write, only_counts

T = TypeVar("T")

_MOST_KNOWN_READS, _LONGEST_KNOWN_READ = 10_000, 5000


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
                with self.session.recovering():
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
            return Query(self, text, parameters, route)
        else:
            reader = self._write(text, parameters, route, effects)
        self.trim_log()
        return reader

    def explain(self, text: Text, parameters: Parameters, route: Route) -> Plan:
        before, query, after = ("", text, "") if self._classify(text)[1] is None else text.embedded or ("", None, "")
        if query is None:
            return Plan(text.sql, [])
        planned = self.planner.plan(query, parameters, route)
        if not (planned.rewrite.only_reads or may_write(query.tokens)):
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

    def insert_many(self, text: Text, parameter_sets: Sequence[Parameters]) -> int:
        """Run an INSERT of VALUES for each set of parameters, and count the rows."""
        with self.session.writing(self._classify(text)[1] or ANYTHING):
            return self.session.connection.executemany(text.sql, parameter_sets).rowcount

    def table(self, sql: str, *parameters: object) -> Reader:
        """A result made of values."""
        return Held(self, self.session.connection.sql(sql, params=parameters))

    def nothing(self) -> Reader:
        return Held(self, None)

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
        if effects is None and len(self._known_reads) < _MOST_KNOWN_READS and len(text.shape) < _LONGEST_KNOWN_READ:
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
            sources = from_base(planned.sources)
        is_logged = is_loggable(text.tokens, session.catalog) and self.planner.state.seals
        if is_logged and (done := self._attempt(lambda: self._write_logged(text, parameters))):
            return done
        if effects != ANYTHING and only_counts(text.tokens):  # a relation would take longer than a small write
            with session.writing(effects):
                return Counted(self, session.value(text.sql, parameters or None), sources)
        return Held(self, self._execute(text.sql, parameters, effects), sources)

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
            return Held(self, self._execute(before + sql + after, parameters, effects), planned.sources)
        return None

    def _write_logged(self, text: Text, parameters: Parameters) -> Reader | None:
        logged = run_logged(self.session, text.sql, text.tokens, parameters)
        self._log_is_full |= bool(logged and logged.is_full)
        return Held(self, logged.relation) if logged else None

    def _execute(self, sql: str, parameters: Parameters, effects: Effects) -> DuckDBPyRelation | None:
        with self.session.writing(effects):
            relation: DuckDBPyRelation | None = self.session.relation(sql, parameters or None)
            # DuckDB puts off a CALL or a PRAGMA that it takes for a read.
            return relation.materialize() if relation is not None and effects == ANYTHING else relation
