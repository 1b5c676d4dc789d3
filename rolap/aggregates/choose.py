"""The cheapest aggregate that can answer a StarQuery, and the reason against each of the others."""

from dataclasses import dataclass

from rolap.aggregates.aggregate import Aggregate
from rolap.aggregates.match import Match
from rolap.aggregates.state import Rows, State
from rolap.query.binder import Binder
from rolap.query.block import Answer
from rolap.query.meaning import check_cannot_fail
from rolap.query.refusal import Refusal
from rolap.query.star import StarQuery

_WORTHWHILE_SHARE = 0.75
_TOO_FEW_TO_MATTER = 500


@dataclass(frozen=True)
class Choice:
    aggregate: Aggregate
    rows: Rows
    answer: Answer


def matching(query: StarQuery, state: State, binder: Binder, reasons: dict[str, str]) -> dict[Aggregate, Match]:
    """The aggregates whose designs fit, whatever their rows are. The others are added to `reasons`."""
    matches = {}
    for aggregate in state.aggregates:
        if aggregate.fact == query.fact.source:
            try:
                matches[aggregate] = Match(aggregate.design, query, binder, may_fail=not state.session.in_transaction)
            except Refusal as refusal:
                reasons[aggregate.name] = state.known_to_be_stale(aggregate) or str(refusal)
    return matches


def choose(matches: dict[Aggregate, Match], state: State, at_any_cost: bool, reasons: dict[str, str]) -> Choice | None:
    """The cheapest that can answer now. The others are added to `reasons`."""
    choice = None
    for aggregate, match in sorted(matches.items(), key=lambda found: (_cost(*found), len(found[1].joins_back))):
        try:
            if choice:
                raise Refusal(f"it could answer, but {choice.aggregate.name} is no larger")
            if not at_any_cost and not is_worthwhile(_cost(aggregate, match), state.size(aggregate.fact)):
                raise Refusal('it is about as large as the data, so it would save nothing; route="aggregate" uses it')
            choice = _take(aggregate, match, state)
        except Refusal as refusal:
            reasons[aggregate.name] = str(refusal)
    return choice


def is_worthwhile(cost: int, fact_rows: int) -> bool:
    return cost <= max(_TOO_FEW_TO_MATTER, _WORTHWHILE_SHARE * fact_rows)


def _cost(aggregate: Aggregate, match: Match) -> int:
    """The rows to read, where each entry of a list counts as one."""
    entries = (aggregate.contents.entries.get(aggregate.design.names[partial], 0) for partial in match.partials_read)
    return max(aggregate.contents.rows, sum(entries))


def _take(aggregate: Aggregate, match: Match, state: State) -> Choice:
    if state.session.in_transaction:
        check_cannot_fail(match.filters_applied, match.joins_back, match.binder)
    rows = state.rows(aggregate)
    if lost := rows.lost & match.partials_read:
        raise Refusal(f"rows have been taken away, and {min(map(str, lost))} can't retract them; refresh it")
    return Choice(aggregate, rows, match.answer(rows.sql))
