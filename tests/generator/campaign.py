"""Many trials in a row, and what came of them."""

import re
import textwrap
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any

from tests.generator.queries import Query
from tests.generator.terms import chance
from tests.generator.trials import Trial
from tests.generator.writes import OTHER_WRITES, PLAIN_WRITES, draw_target
from tests.oracle import Twin, is_accelerated

QUERIES_PER_TRIAL = 50
_SETTINGS = ("default_null_order = 'NULLS_FIRST'", "default_order = 'DESC'", "integer_division = true")


@dataclass(frozen=True)
class Difference:
    seed: int
    route: str
    problem: str
    script: list[str]

    def __str__(self) -> str:
        """A script for `rolap shell`, whose last statement goes wrong."""
        replay = f"Replay with: python -m tests.generator --seed {self.seed} --queries {QUERIES_PER_TRIAL}"
        replay += f" --route {self.route}"
        heading = textwrap.indent(f"{replay}\n{self.problem}", "-- ")
        return "\n".join([heading, *(f"{statement};" for statement in self.script)])


@dataclass
class Report:
    route: str
    asked: int = 0
    compared: int = 0  # the rest failed in DuckDB, or differed
    accelerated: int = 0
    refusals: Counter[str] = field(default_factory=Counter)
    differences: list[Difference] = field(default_factory=list)

    @property
    def share(self) -> float:
        return self.accelerated / max(self.compared, 1)

    def count(self, plan: Any) -> None:
        self.compared += 1
        if is_accelerated(plan):
            self.accelerated += 1
        else:  # with the generator's names taken out, so that like sentences add up
            self.refusals.update({re.sub(r"\bv(\d|_refunds)\b", "v", str(refusal)) for refusal in plan.refusals})

    def __str__(self) -> str:
        return (
            f"{self.asked:,} queries, {self.compared:,} matched DuckDB, {self.share:.1%} of those accelerated, "
            f"{len(self.differences):,} differences"
        )


def run_campaign(
    queries: int, seed: int, after_trial: Callable[[Report], None] = lambda report: None, route: str = "aggregate"
) -> Report:
    """Run trials until `queries` have been asked. Each trial's seed gives the next, so any one can be replayed."""
    report = Report(route)
    while report.asked < queries:
        _run_trial(seed, min(QUERIES_PER_TRIAL, queries - report.asked), report)
        after_trial(report)
        seed = Random(f"after {seed}").getrandbits(48)
    return report


def _run_trial(seed: int, queries: int, report: Report) -> None:
    rng, goal = Random(seed), report.asked + queries
    asked: dict[int, list[Query]] = {}  # by shape
    with Twin() as twin:
        trial = Trial(twin, rng)
        try:
            trial.build()
            if report.route == "index":
                trial.index()
            for number in range(queries):
                if number >= 30 and chance(rng, 0.12):
                    _disturb(rng, trial, report.route)
                shape = rng.choice(list(asked)) if asked and chance(rng, 0.25) else rng.getrandbits(48)
                query = trial.query(shape, rng.getrandbits(48))
                asked.setdefault(shape, []).append(query)
                if problem := _ask(rng, trial, query, report):
                    # Earlier queries of the shape belong in the script: a cached plan may be to blame.
                    script = twin.history + [earlier.inlined for earlier in asked[shape]]
                    report.differences.append(Difference(seed, report.route, problem, script))
        except Exception as error:  # a statement went wrong, so the two sides may no longer hold the same data
            report.differences.append(Difference(seed, report.route, _describe(error), twin.history))
            report.asked = goal


def _ask(rng: Random, trial: Trial, query: Query, report: Report) -> str | None:
    """Check one query, and say what is wrong, if anything."""
    route, also_stored = "auto" if chance(rng, 0.05) else report.route, chance(rng, 0.03)
    report.asked += 1
    try:
        plan = trial.check(query, route)
    except Exception as error:
        return f"With route={route!r} and params={query.params!r}:\n{_describe(error)}"
    if plan is not None:
        report.count(plan)
        if also_stored:
            _store(trial, query)
    return None


def _store(trial: Trial, query: Query) -> None:
    """The same query as the source of CREATE TABLE AS and of INSERT."""
    sql = query.inlined
    if trial.twin.attempt(f"CREATE OR REPLACE TABLE answer AS {sql}; INSERT INTO answer {sql}"):
        trial.check(Query("FROM answer", None, "FROM answer", None, query.case_blind, must_refuse=False))


def _disturb(rng: Random, trial: Trial, route: str) -> None:
    """Change the data or a setting under the views, and perhaps refresh them."""
    if chance(rng, 0.2):
        trial.twin.run(f"SET {rng.choice(_SETTINGS)}")
        return
    write = rng.choice(PLAIN_WRITES if chance(rng, 0.7) else OTHER_WRITES)
    for statement in write(draw_target(rng, trial.star)):
        trial.twin.attempt(statement)
    if chance(rng, 0.5):
        trial.refresh_views()
        if route == "index":
            trial.twin.db.refresh()


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, AssertionError) else "".join(traceback.format_exception(error, limit=-4))
