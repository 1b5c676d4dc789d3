"""The oracle of the black-box tests: whatever rolap answers, plain DuckDB must answer too."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import duckdb

import rolap
from tests import sqltext
from tests.comparing import Likeness, Row

Params = Sequence[Any] | Mapping[str, Any] | None

# One thread rounds alike every time. DuckDB 2.0.1 can confuse two joins of one table when it shares subplans.
_STEADY = {"threads": 1, "async_threads": 0, "disabled_optimizers": "common_subplan"}
_VIEW_STATEMENT = re.compile(r"(CREATE|CREATE\s+OR\s+REPLACE|DROP|REFRESH)\s+MATERIALIZED\s+(?=VIEW\b)", re.I)


class Twin:
    """A rolap warehouse, `db`, and a separate plain DuckDB, `duck`, that are kept holding the same data."""

    def __init__(self, path: Path | None = None) -> None:
        self.db = rolap.connect(path) if path else rolap.connect()
        self.duck = duckdb.connect(config=_STEADY)
        self.history: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()
        self.duck.close()

    def run(self, script: str, params: Params = None) -> None:
        """Run statements on both sides. To DuckDB, a materialized view is an ordinary one.

        Where DuckDB refuses a statement, rolap must as well, and DuckDB's error is raised.
        """
        for statement in sqltext.statements(script):
            self.history.append(statement)
            if view := _VIEW_STATEMENT.match(statement):
                self._run_view_statement(statement, view)
            else:
                self._run_statement(statement, params)

    def attempt(self, script: str) -> bool:
        """Like `run`, for statements that may fail on both sides. Says whether they all succeeded."""
        try:
            self.run(script)
        except duckdb.Error:
            return False
        return True

    def check(
        self,
        sql: str,
        params: Params = None,
        route: str = "aggregate",
        source: str | None = None,
        *,
        tolerance: float = Likeness.tolerance,
        case_blind: bool = False,
    ) -> rolap.Plan | None:
        """Assert that rolap gives DuckDB's names, types, rows and requested order, and return rolap's plan.

        `source` is what must answer every block: a kind of source or an aggregate's name. A query that fails in
        DuckDB has no answer to compare, and gives None; with a `source` an answer was meant, so the error is raised.
        """
        try:
            relation = self.duck.sql(sql, params=params)
            expected = relation.fetchall()
        except duckdb.Error:
            if source:
                raise
            return None

        plan = self.db.explain(sql, params, route=route)
        result = self.db.sql(sql, params, route=route)
        actual = result.fetchall()
        likeness = Likeness(tolerance, case_blind)
        problem = (
            _inequality("names", list(relation.columns), list(result.columns))
            or _inequality("types", list(map(str, relation.types)), list(map(str, result.types)))
            or row_difference(expected, actual, likeness)
            or self._order_difference(sql, params, expected, actual, likeness)
            or _wrong_source("The plan", plan.sources, source)
            or _wrong_source("The result", result.sources, source)
        )
        if problem:
            refusals = "".join(f"\nrefusal:   {refusal}" for refusal in plan.refusals)
            raise AssertionError(f"{problem}\nquery:     {sql}\nparams:    {params}\nrewritten: {plan.sql}{refusals}")
        return plan

    def _run_view_statement(self, statement: str, view: re.Match[str]) -> None:
        self.db.sql(statement)
        if view[1].upper() != "REFRESH":
            self.duck.execute(f"{view[1]} {statement[view.end() :]}").fetchall()

    def _run_statement(self, statement: str, params: Params) -> None:
        try:
            expected = self.duck.execute(statement, params).fetchall()
        except duckdb.Error as error:
            try:
                self.db.sql(statement, params).fetchall()
            except rolap.Error:
                raise error from None
            raise AssertionError(f"rolap ran what DuckDB refused: {statement}") from error

        # A write must take effect at the call, so its result is read only to compare the number of rows changed.
        result = self.db.sql(statement, params)
        if expected and [column[0] for column in self.duck.description] == ["Count"]:
            problem = _inequality("counts", expected, result.fetchall())
            assert not problem, f"{problem}\nstatement: {statement}"

    def _order_difference(
        self, sql: str, params: Params, expected: list[Row], actual: list[Row], likeness: Likeness
    ) -> str | None:
        if not sqltext.is_ordered(sql) or all(map(likeness.same, expected, actual)):
            return None
        for tie in self._ties(sql, params, width=len(expected[0])):
            if difference := row_difference(expected[tie], actual[tie], likeness):
                return f"The order differs from row {tie.start + 1}. {difference}"
        return None

    def _ties(self, sql: str, params: Params, width: int) -> Iterator[slice]:
        """The runs of rows that the ORDER BY leaves unordered, even where it sorts by something not shown.

        DuckDB breaks the ties one way, then the other: a run ends wherever both have given the same rows so far.
        """

        def broken(direction: str) -> list[Row]:
            terms = ", ".join(f"{position + 1} {direction}" for position in range(width))
            return self.duck.sql(sqltext.with_tie_breakers(sql, terms), params=params).fetchall()

        start, balance = 0, Counter[str]()
        for end, (up, down) in enumerate(zip(broken("ASC NULLS FIRST"), broken("DESC NULLS LAST"), strict=True), 1):
            balance[repr(up)] += 1
            balance[repr(down)] -= 1
            if not any(balance.values()):
                yield slice(start, end)
                start, balance = end, Counter()
        yield slice(start, None)


def row_difference(expected: Sequence[Row], actual: Sequence[Row], likeness: Likeness) -> str | None:
    """How two bags of rows differ, if they do."""
    missing, unexpected = likeness.unmatched(expected, actual)
    if not missing and not unexpected:
        return None
    return (
        f"Of {len(expected)} rows, {len(missing)} are missing, and {len(unexpected)} others are there.\n"
        f"DuckDB:    {missing[:5]}\nrolap:     {unexpected[:5]}"
    )


def from_aggregates(plan: rolap.Plan) -> bool:
    """Whether an aggregate answers some block of the plan."""
    return any(source.kind == "aggregate" for source in plan.sources)


def is_accelerated(plan: rolap.Plan) -> bool:
    """Whether an aggregate or an index answers some block of the plan."""
    return any(source.kind != "base" for source in plan.sources)


def _inequality(what: str, expected: object, actual: object) -> str | None:
    return None if expected == actual else f"The {what} differ.\nDuckDB:    {expected}\nrolap:     {actual}"


def _wrong_source(witness: str, sources: Sequence[rolap.Source], wanted: str | None) -> str | None:
    if wanted is None:
        return None
    found = [(source.kind, source.name) for source in sources]
    if wanted in ("aggregate", "index", "base"):
        right = all(kind == wanted for kind, _ in found)
    else:
        right = all(source == ("aggregate", wanted) for source in found)
    # Until something is built over it, a table isn't known to be a fact table, so it may not be listed.
    if right and (found or wanted == "base"):
        return None
    return f"{witness} has the sources {found}, not {wanted!r}."
