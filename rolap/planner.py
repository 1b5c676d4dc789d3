"""The plan cache. Plans are kept by the shape of their text, so a query with new constants is not planned again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import duckdb

from rolap.aggregates.state import State
from rolap.errors import is_interrupt
from rolap.index.choose import refusal_at_a_glance
from rolap.index.cost import Wait
from rolap.plan import Refused, Route, Source
from rolap.query.binder import Binder, fill
from rolap.query.refusal import Refusal
from rolap.query.statement import MOST_TOKENS
from rolap.quoting import quote
from rolap.request import Text
from rolap.rewriter import Rewrite, base_source, facts_named, rewrite
from rolap.store.session import Session
from rolap.tokens import QUERY_STARTS, may_write

if TYPE_CHECKING:
    from rolap.index.scan import Scan

_MOST_SHAPES = 2000
_MOST_PLANS_PER_SHAPE = 64
_MOST_PREPARED = 128
_LONG_TEXT = 500  # tokens
_SECONDS_PER_TOKEN, _SECONDS_PER_FACT = 30e-6, 10e-9  # to plan in Python, and to join and group in DuckDB


@dataclass(frozen=True)
class Planned:
    """A plan for one statement. It is right only if the session is still at `state.version` once it has run."""

    rewrite: Rewrite
    state: State
    text: Text
    parameters: Mapping[str, Any]
    scans: Mapping[int, Scan] = field(default_factory=dict)  # for each of the rewrite's joins

    def rewritten(self) -> tuple[str, dict[str, Any]] | None:
        """The SQL to run in the user's place, and its parameters."""
        return fill(self.rewrite.template, self.text.literals, self.parameters) if self.rewrite.template else None

    @contextmanager
    def scanned(self, sql: str) -> Iterator[str]:
        """Run the index scans, and give the rewritten SQL with their rows in place. Raises Refusal."""
        with ExitStack() as stack:
            for block, join in self.rewrite.joins.items():
                sql = sql.replace(join.name, stack.enter_context(join.run(self.scans[block], self.state.session)))
            yield sql

    @property
    def sources(self) -> list[Source]:
        def shown(source: Source) -> Source:
            filled = (replace(no, reason=fill(no.reason, self.text.literals, {})[0]) for no in source.refusals)
            return replace(source, refusals=tuple(filled))

        sources = list(map(shown, self.rewrite.sources))
        for block, scan in self.scans.items():
            sources[block] = replace(sources[block], rows=round(scan.selection.expected_rows))
        return sources


class Planner:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._state = State(session)
        self._catalog = session.catalog
        self._plans = _Plans()
        self._unserved = _Plans()  # these outlive a commit that changes only rows
        self._unplanned: dict[tuple[str, ...], Rewrite] = {}  # by text and the parameters' names
        self._prepared: dict[str, str] = {}

    @property
    def state(self) -> State:
        """The aggregates as of now. Any commit, by anyone, starts a new state."""
        session = self._session
        session.pin_snapshot()
        if self._state.version != session.version:
            # The catalog is looked at second, so that a commit in between outdates the new state too.
            state, catalog = State(session), session.catalog
            if catalog is self._catalog:
                state.stored = self._state.stored
            else:
                self._unserved.clear()
            self._plans.clear()
            self._unplanned.clear()
            self._prepared.clear()
            self._state, self._catalog = state, catalog  # last, in case of Ctrl-C
        return self._state

    def still_holds(self, state: State, checks_later: bool) -> bool:
        """For a caller that `checks_later`, and can then try again, Parquet files are taken to be as they were."""
        session = self._session
        is_lenient = checks_later and not session.in_transaction
        return state.version == (session.known_version if is_lenient else session.version)

    def prepared(self, sql: str) -> str:
        """What to run for the SQL of a fixed rewrite. Over an index's rows, DuckDB then keeps its own plan too."""
        if sql not in self._prepared:
            if len(self._prepared) >= _MOST_PREPARED:
                self._prepared.clear()  # and their names are used again
            name = quote(f"rolap query {len(self._prepared)}")
            self._session.connection.execute(f"PREPARE {name} AS {sql}")
            self._prepared[sql] = f"EXECUTE {name}"
        return self._prepared[sql]

    def plan(self, text: Text, parameters: Mapping[str, Any], route: Route, checks_later: bool = False) -> Planned:
        state = self._state if checks_later and self.still_holds(self._state, checks_later) else self.state
        if self._session.database.writers or text.tokens[0].word not in QUERY_STARTS:
            # While a commit is under way, only the base tables are certain.
            return Planned(Rewrite(), state, text, parameters)
        if route == "auto" and (unplanned := self._at_a_glance(state, text, parameters)):
            return Planned(unplanned, state, text, parameters)
        found, scans = self._rewrite(state, text, parameters, route, with_indexes=True), {}
        for block, join in found.joins.items():
            try:
                scans[block] = join.prepare(state, Binder(self._session.catalog, text.literals, parameters))
            except Exception as error:
                if is_interrupt(error) or (isinstance(error, duckdb.Error) and self._session.in_transaction):
                    raise
                other = found.fallback or self._rewrite(state, text, parameters, route, with_indexes=False)
                return Planned(_without_indexes(other, found, block, error), state, text, parameters)
        return Planned(found, state, text, parameters, scans)

    def _at_a_glance(self, state: State, text: Text, parameters: Mapping[str, Any]) -> Rewrite | None:
        """The base tables, if DuckDB would be done before a plan was made."""
        key = (text.sql, *parameters)
        known = self._unplanned.get(key)
        if known and not (parameters or (known.wait and known.wait.is_over)):
            return known
        if refused := refusal_at_a_glance(text, parameters, state):
            index, refusal = refused
            sources = [base_source(index.fact, {index.subject: str(refusal)}, state)]
        elif too_long := _too_long_to_plan(text, state):
            sources, refusal = too_long
        else:
            return None
        only_reads = known.only_reads if known else _only_reads(text, Binder(self._session.catalog, (), parameters))
        if len(self._unplanned) >= _MOST_SHAPES:
            self._unplanned.clear()
        wait = refusal if isinstance(refusal, Wait) else None
        self._unplanned[key] = Rewrite(sources=sources, only_reads=only_reads, wait=wait)
        return self._unplanned[key]

    def _rewrite(
        self, state: State, text: Text, parameters: Mapping[str, Any], route: Route, with_indexes: bool
    ) -> Rewrite:
        key = (text.shape, route, with_indexes, *((name, value is None) for name, value in parameters.items()))

        def constant(slot: str) -> str:
            return repr(parameters.get(slot[1:])) if slot[0] == "$" else text.literals[int(slot)]

        if (known := self._plans.find(key, constant)) and not (known.made.wait and known.made.wait.is_over):
            return known.made
        if known := self._unserved.find(key, constant):
            pins, made = known.pins, known.made.recounted(state)
        else:
            binder = Binder(self._session.catalog, text.literals, parameters)
            made = rewrite(text, route, state, binder, with_indexes)
            pinned = binder.pinned | ({str(number) for number in range(len(text.literals))} - binder.open_slots)
            pins = {slot: constant(slot) for slot in pinned}
            if made.unserved is not None:
                self._unserved.add(key, _Pinned(pins, made))
        self._plans.add(key, _Pinned(pins, made))
        return made


class _Pinned(NamedTuple):
    pins: dict[str, str]  # the constants that the plan is good for, by slot
    made: Rewrite


class _Plans(dict[object, list[_Pinned]]):
    """By shape, the newest first."""

    def find(self, shape: object, constant: Callable[[str], str]) -> _Pinned | None:
        for plan in self.get(shape, ()):
            if all(constant(slot) == value for slot, value in plan.pins.items()):
                return plan
        return None

    def add(self, shape: object, plan: _Pinned) -> None:
        if len(self) >= _MOST_SHAPES:
            del self[next(iter(self))]
        self[shape] = [plan, *self.get(shape, [])[: _MOST_PLANS_PER_SHAPE - 1]]


def _too_long_to_plan(text: Text, state: State) -> tuple[list[Source], Wait] | None:
    """A long list of values can take longer to plan than is saved: on a small table, or one with nothing built."""
    if not _LONG_TEXT < len(text.tokens) <= MOST_TOKENS:
        return None
    planning, facts = len(text.tokens) * _SECONDS_PER_TOKEN, facts_named(text, state)
    reason = f"planning so long a text waits until it has run for {planning:.2f} s in all; name a route to plan it now"
    wait = Wait(reason, hash(text.shape), planning)
    served = {aggregate.fact for aggregate in state.aggregates} | {index.fact for index in state.indexes}
    if wait.is_over or sum(map(state.size, served.intersection(facts))) * _SECONDS_PER_FACT > planning:
        return None
    return [base_source(fact, {None: reason}, state) for fact in facts], wait


def _only_reads(text: Text, binder: Binder) -> bool:
    if may_write(text.tokens) or binder.catalog.reach(text.tokens).calls & binder.catalog.functions.volatile:
        return False
    try:
        binder.relation(text.sql, takes_all=True)
    except Refusal:
        return False
    return True


def _without_indexes(other: Rewrite, declined: Rewrite, block: int, error: Exception) -> Rewrite:
    """The plan that is followed when one block's index says no to a statement's constants, with the reason."""
    reason = str(error) if isinstance(error, Refusal) else f"a filter or a join failed ({str(error).splitlines()[0]})"
    sources = list(other.sources)
    for at, join in declined.joins.items():
        no = Refused(join.current.index.subject, reason if at == block else f"it is not used for block {block + 1}")
        if at < len(sources):
            sources[at] = replace(sources[at], refusals=(*sources[at].refusals, no))
    return replace(other, sources=sources, wait=error if isinstance(error, Wait) else None)
