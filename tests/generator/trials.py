"""A trial: one random star in a twin, with its views, and the checks that run on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import duckdb

import rolap
from tests.comparing import Likeness
from tests.generator.queries import Query, draw_query
from tests.generator.stars import draw_star
from tests.generator.views import View, draw_views
from tests.oracle import Twin, is_accelerated, row_difference

# DuckDB's own variances keep about eight digits where the mean dwarfs the spread.
TOLERANCE = 1e-6


class Trial:
    def __init__(self, twin: Twin, rng: Random) -> None:
        self.twin = twin
        self.star = draw_star(rng)
        self.views = draw_views(rng, self.star)
        self.built: list[View] = []

    def build(self) -> None:
        for statement in self.star.script:
            self.twin.run(statement)
        for view in self.views:
            with self.allowing_for_duplicates([view]):
                self.twin.run(view.ddl)
                self.built.append(view)

    def index(self) -> None:
        with TemporaryDirectory() as folder:
            Path(folder, "model.toml").write_text(self.star.model)
            self.twin.db.define(Path(folder, "model.toml"))
        for fact in self.star.facts:
            self.twin.db.index(fact.name)
        self.twin.history.append(f"/* indexed, with this model:\n{self.star.model} */")

    def refresh_views(self) -> None:
        for view in self.built:
            with self.allowing_for_duplicates([view]):
                self.twin.run(f"REFRESH MATERIALIZED VIEW {view.name}")

    @contextmanager
    def allowing_for_duplicates(self, views: list[View]) -> Iterator[None]:
        """Let rolap refuse to build these views for one reason only: a dimension that they join repeats a key."""
        before = len(self.twin.history)
        try:
            yield
        except rolap.MaterializeError:
            if not any(self.twin.duck.sql(join.duplicates_query).fetchall() for view in views for join in view.joins):
                raise
            del self.twin.history[before:]

    def query(self, shape: int, constants: int) -> Query:
        return draw_query(self.star, self.built or self.views, shape, constants)

    def check(self, query: Query, route: str = "aggregate") -> rolap.Plan | None:
        """Compare a query's answers, and return rolap's plan, or None if DuckDB has no answer."""
        plan = self.twin.check(query.sql, query.params, route, tolerance=TOLERANCE, case_blind=query.case_blind)
        if plan is not None and query.must_refuse:
            assert not is_accelerated(plan), f"Only the base tables may answer {query.sql}\nrewritten: {plan.sql}"
        if plan is not None and query.expansion:
            self._check_expansion(query, route)
        return plan

    def _check_expansion(self, query: Query, route: str) -> None:
        try:
            expected = self.twin.duck.sql(query.expansion).fetchall()
        except duckdb.DataError:  # a cast that fails on a row that the query itself was spared
            return
        actual = self.twin.db.sql(query.sql, query.params, route=route).fetchall()
        difference = row_difference(expected, actual, Likeness(TOLERANCE, query.case_blind))
        assert not difference, f"{difference}\nexpansion: {query.expansion}"
