"""The index that can answer a StarQuery, and the reason against each of the others."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import duckdb

from rolap.aggregates.state import State
from rolap.errors import is_interrupt
from rolap.index.cost import LOGGED_ROW, Rival, Wait
from rolap.index.freshness import pending_changes
from rolap.index.memory import is_kept, keep, recall
from rolap.query.binder import Binder, Parameters
from rolap.query.block import Answer
from rolap.query.refusal import Refusal
from rolap.query.star import StarQuery
from rolap.request import Text
from rolap.store.indexes import Index

if TYPE_CHECKING:
    from rolap.index.join import StarJoin


@dataclass
class IndexChoice:
    join: StarJoin | None = None
    answer: Answer | None = None
    reasons: dict[str, str] = field(default_factory=dict)
    wait: Wait | None = None


def choose_index(
    query: StarQuery, state: State, binder: Binder, name: str, groups_rows: bool, rival: Rival | None
) -> IndexChoice:
    """`name` is to stand for the rows in the answer. With no `rival`, cost does not count."""
    choice = IndexChoice()
    for index in state.indexes:
        if index.fact == query.fact.source and not choice.join:
            try:
                choice.join, choice.answer = _plan(index, query, state, binder, name, groups_rows, rival)
            except Refusal as refusal:
                choice.reasons[index.subject] = str(refusal)
                # A plan outlives its caller, whom a traceback would keep alive.
                choice.wait = refusal.with_traceback(None) if isinstance(refusal, Wait) else choice.wait
    return choice


def refusal_at_a_glance(text: Text, parameters: Parameters, state: State) -> tuple[Index, Refusal] | None:
    """An open index that can tell, without a plan, that DuckDB is quicker on its own; and the reason."""
    for index in state.indexes:
        if current := recall(state, (index, "current")):
            from rolap.index.glance import glance

            try:
                glance(current, text, parameters, state)
            except Refusal as refusal:
                return index, refusal.with_traceback(None)
    return None


def _plan(
    index: Index, query: StarQuery, state: State, binder: Binder, name: str, groups_rows: bool, rival: Rival | None
) -> tuple[StarJoin, Answer]:
    if rival:
        rival.check_at_all(query)
    changes = keep(state, index, pending_changes, index, state)  # a stale index is not worth loading the kernels for
    if rival and not is_kept(state, (index, "current")):
        rival.check_once("find the changed rows", (index.name, state.version), changes.logged * LOGGED_ROW)
    from rolap.index.current import current_of
    from rolap.index.match import IndexMatch

    try:
        current = keep(state, (index, "current"), current_of, index, state)
    except duckdb.Error as error:
        if is_interrupt(error):
            raise
        raise Refusal(f"its pending changes can't be merged ({str(error).splitlines()[0]}); refresh it") from error
    return IndexMatch(current, query, state, binder).plan(name, groups_rows, rival)
