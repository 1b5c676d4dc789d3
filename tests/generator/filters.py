"""Random predicates, whose constants are drawn apart from their shape."""

import re
from datetime import date, timedelta
from random import Random
from typing import Any

from tests.generator.stars import DAYS, Join
from tests.generator.terms import Kind, Term, chance, literal

_MARK = re.compile(r"<<(\d+)>>")
PARAMETER_STYLES = ("?", "$1", "$name")


class Constants:
    """The constants of one query. They stand in its text as marks, until they become literals or parameters.

    They have a random source of their own, so that the same shape can be drawn again with other constants.
    """

    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self._values: list[Any] = []

    def mark(self, value: Any) -> str:
        self._values.append(value)
        return f"<<{len(self._values) - 1}>>"

    def among(self, values: tuple[Any, ...]) -> str:
        return self.mark(self.rng.choice(values))

    def inline(self, text: str) -> str:
        return _MARK.sub(lambda mark: literal(self._values[int(mark[1])]), text)

    def bind(self, text: str, style: str) -> tuple[str, list[Any] | dict[str, Any] | None]:
        named: dict[str, Any] = {}

        def placeholder(mark: re.Match[str]) -> str:
            number = len(named) + 1
            named[f"p{number}"] = self._values[int(mark[1])]
            return {"?": "?", "$1": f"${number}", "$name": f"$p{number}"}[style]

        sql = _MARK.sub(placeholder, text)
        return sql, (named if style == "$name" else list(named.values())) or None


def predicate(rng: Random, constants: Constants, term: Term) -> str:
    """A condition on one term."""
    if term.truncates and chance(rng, 0.7):
        return _time_range(rng, constants, *term.truncates)
    if not term.values or chance(rng, 0.1):
        return f"{term.sql} IS {rng.choice(('', 'NOT ', 'NOT '))}NULL"

    x, a, b = term.sql, constants.among(term.values), constants.among(term.values)
    options = [
        *(f"{x} {operator} {a}" for operator in ("=", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM")),
        f"{a} <= {x}",
        f"{x} IN ({a}, {b})",
        f"{x} IN ({a}, {b}, NULL)",
        f"{x} NOT IN ({a}, {b})",
        f"{x} BETWEEN {a} AND {b}",
        f"({x} = {a} OR {x} IS NULL)",
        f"NOT ({x} > {a})",
    ]
    if term.kind is Kind.TEXT:
        options += [f"{x} LIKE '%a%'", f"{x} ILIKE 'p%'"]
    return rng.choice(options)


def membership(rng: Random, constants: Constants, join: Join) -> str:
    """A test of a foreign key against a subquery on its dimension."""
    column = rng.choice(join.table.others)
    rows = f"FROM {join.table.name} AS sub WHERE " + predicate(
        rng, constants, Term(f"sub.{column.name}", column.kind, column.values)
    )
    negation = "NOT " if chance(rng, 0.3) else ""
    if len(join.pairs) == 1 and chance(rng, 0.5):
        [(ours, theirs)] = join.pairs
        return f"@{join.parent}.{ours} {negation}IN (SELECT sub.{theirs} {rows})"
    correlation = " AND ".join(f"sub.{theirs} = @{join.parent}.{ours}" for ours, theirs in join.pairs)
    return f"{negation}EXISTS (SELECT 1 {rows} AND {correlation})"


def _time_range(rng: Random, constants: Constants, time: Term, unit: str) -> str:
    """A range of the raw column. Only its constants decide whether it cuts through a bucket."""

    def bound() -> str:
        day = constants.rng.choice(DAYS)
        return constants.mark(_start_of(unit, day) if chance(constants.rng, 0.75) else day)

    x, low, high = time.sql, bound(), bound()
    whole = [f"{x} >= {low}", f"{x} < {high}", f"{x} >= {low} AND {x} < {high}"]
    partial = [f"{x} > {low}", f"{x} <= {high}", f"{x} = {low}", f"{x} BETWEEN {low} AND {high}"]
    return rng.choice(whole if chance(rng, 0.7) else partial)


def _start_of(unit: str, day: date) -> date:
    return {
        "week": day - timedelta(day.weekday()),
        "month": day.replace(day=1),
        "quarter": date(day.year, (day.month - 1) // 3 * 3 + 1, 1),
        "year": date(day.year, 1, 1),
    }.get(unit, day)
