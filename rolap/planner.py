"""The plan cache. Plans are kept by the shape of their text, so a query with new constants is not planned again."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from rolap.aggregates.state import State
from rolap.plan import Route, Source
from rolap.query.binder import Binder, fill
from rolap.request import Text
from rolap.rewriter import Rewrite, rewrite
from rolap.store.session import Session
from rolap.tokens import QUERY_STARTS

_MOST_SHAPES = 2000
_MOST_PLANS_PER_SHAPE = 64


@dataclass(frozen=True)
class Planned:
    """A plan for one statement. It is right only if the session is still at `state.version` once it has run."""

    rewrite: Rewrite
    state: State
    text: Text
    parameters: Mapping[str, Any]

    def rewritten(self) -> tuple[str, dict[str, Any]] | None:
        """The SQL to run in the user's place, and its parameters."""
        return fill(self.rewrite.template, self.text.literals, self.parameters) if self.rewrite.template else None

    @property
    def sources(self) -> list[Source]:
        def shown(source: Source) -> Source:
            filled = (replace(no, reason=fill(no.reason, self.text.literals, {})[0]) for no in source.refusals)
            return replace(source, refusals=tuple(filled))

        return list(map(shown, self.rewrite.sources))


class Planner:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._state = State(session)
        self._plans: dict[tuple[object, ...], list[tuple[dict[str, str], Rewrite]]] = {}

    @property
    def state(self) -> State:
        """The aggregates as of now. Any commit, by anyone, starts a new state and empties the cache."""
        self._session.pin_snapshot()
        if self._state.version != self._session.version:
            self._state = State(self._session)
            self._plans.clear()
        return self._state

    def plan(self, text: Text, parameters: Mapping[str, Any], route: Route) -> Planned:
        state = self.state
        if self._session.database.writers or text.tokens[0].word not in QUERY_STARTS:
            # While a commit is under way, only the base tables are certain.
            return Planned(Rewrite(), state, text, parameters)
        key = (text.shape, route, *parameters)

        def constant(slot: str) -> str:
            return repr(parameters.get(slot[1:])) if slot[0] == "$" else text.literals[int(slot)]

        for pins, known in self._plans.get(key, ()):
            if all(constant(slot) == value for slot, value in pins.items()):
                return Planned(known, state, text, parameters)

        binder = Binder(self._session.catalog, text.literals, parameters)
        made = rewrite(text, route, state, binder)
        if len(self._plans) >= _MOST_SHAPES:
            del self._plans[next(iter(self._plans))]
        plans = self._plans.setdefault(key, [])
        pinned = binder.pinned | ({str(number) for number in range(len(text.literals))} - binder.open_slots)
        plans[:] = [({slot: constant(slot) for slot in pinned}, made), *plans[: _MOST_PLANS_PER_SHAPE - 1]]
        return Planned(made, state, text, parameters)
