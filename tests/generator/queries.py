"""Random queries, each with one right answer: aggregating blocks in every place where one can stand."""

from dataclasses import dataclass, replace
from random import Random
from typing import Any

from tests.generator.blocks import Drawer, from_where
from tests.generator.clauses import Draft, dressed_select
from tests.generator.expressions import COUNT, summand
from tests.generator.filters import PARAMETER_STYLES, Constants, predicate
from tests.generator.stars import Star
from tests.generator.terms import Kind, Term, chance, literal, some
from tests.generator.views import View


@dataclass(frozen=True)
class Query:
    sql: str
    params: list[Any] | dict[str, Any] | None
    inlined: str  # with literals for the parameters
    expansion: str | None
    case_blind: bool
    must_refuse: bool


def draw_query(star: Star, views: list[View], shape: int, constants: int) -> Query:
    """The query that two seeds give. With the same `shape`, only its constants differ."""
    rng, marks = Random(shape), Constants(Random(constants))
    [form] = rng.choices(list(_FORMS), list(_FORMS.values()))
    draft = form(Drawer(rng, marks, star, views[0] if form is _drill_across else rng.choice(views)))
    inlined = marks.inline(draft.text)
    takes_parameters = form is not _pivot and chance(rng, 0.25)
    sql, params = marks.bind(draft.text, rng.choice(PARAMETER_STYLES)) if takes_parameters else (inlined, None)
    expansion = draft.expansion and marks.inline(draft.expansion)
    return Query(sql, params, inlined, expansion, draft.case_blind, draft.must_refuse)


def _nested(draw: Drawer) -> Draft:
    """A block in a CTE or a derived table, which is filtered, aggregated again or read twice."""
    block = draw.block(exact=True)
    condition = predicate(draw.rng, draw.constants, replace(block.measures[0], sql="m0"))
    outers = [f"SELECT * FROM {{}} WHERE {condition}", "SELECT count(*), min(m0), max(m0) FROM {}"]
    if block.keys:
        outers += ["SELECT k0, max(m0) FROM {} GROUP BY ROLLUP (k0)", "SELECT DISTINCT k0 FROM {} ORDER BY k0"]
    if chance(draw.rng, 0.4):
        return Draft(draw.rng.choice(outers).format(f"({draw.select(block)}) AS totals"))

    outers.append("SELECT * FROM {0} WHERE m0 = (SELECT max(m0) FROM {0})")
    name = draw.rng.choice(("totals", "totals", block.fact.name))  # a CTE may take a table's name
    hint = draw.rng.choice(("", "", "MATERIALIZED ", "NOT MATERIALIZED "))
    return Draft(f"WITH {name} AS {hint}({draw.select(block)}) {draw.rng.choice(outers).format(name)}")


def _set_operation(draw: Drawer) -> Draft:
    block = draw.block(exact=True)
    other = replace(block, filters=draw.filters())
    operator = draw.rng.choice(("UNION ALL", "UNION", "INTERSECT", "EXCEPT", "EXCEPT ALL", "UNION ALL BY NAME"))
    ending = draw.rng.choice(("", " ORDER BY m0 DESC", " ORDER BY ALL LIMIT 4"))
    return Draft(f"({draw.select(block)}) {operator} ({draw.select(other)}){ending}")


def _subquery(draw: Drawer) -> Draft:
    block = draw.block(exact=True)
    total = draw.select(replace(block, keys=[], measures=block.measures[:1], filters=draw.filters()))
    groups = draw.select(block)
    forms = [f"SELECT *, ({total}) AS total FROM ({groups})", f"SELECT * FROM ({groups}) WHERE m0 <= ({total})"]
    if block.keys:
        forms.append(f"SELECT * FROM ({groups}) WHERE k0 IN (SELECT k0 FROM ({draw.select(block)}) ORDER BY 1 LIMIT 2)")
    if "WITH" not in groups:
        forms.append(f"{groups} HAVING m0 <= ({total})")
    return Draft(draw.rng.choice(forms))


def _correlated(draw: Drawer) -> Draft:
    """A total for each row of a dimension, from a subquery that refers to that row."""
    block = draw.block(exact=True)
    join = draw.star.joins[draw.rng.choice(("store", "item", "shipped"))]
    links = [f"@fact.{ours} = outside.{theirs}" for ours, theirs in join.pairs]
    total = draw.select(replace(block, keys=[], measures=[COUNT], filters=block.filters + links))
    return Draft(f"SELECT outside.{join.table.others[0].name}, ({total}) AS total FROM {join.table.name} AS outside")


def _drill_across(draw: Drawer) -> Draft:
    block = draw.block(exact=True)
    sales, refunds = (draw.select(replace(block, fact=fact)) for fact in draw.star.facts)
    on = " AND ".join(f"a.k{number} IS NOT DISTINCT FROM b.k{number}" for number in range(len(block.keys))) or "true"
    join = draw.rng.choice(("JOIN", "LEFT JOIN", "FULL JOIN"))
    return Draft(f"WITH a AS ({sales}), b AS ({refunds}) SELECT a.*, b.m0 AS refunded FROM a {join} b ON {on}")


def _pivot(draw: Drawer) -> Draft:
    rng, block = draw.rng, draw.block(exact=True)
    # The values of `across` become column names, so each needs one spelling.
    nameable = [key for key in block.keys if key.kind in (Kind.INTEGER, Kind.TEXT, Kind.BOOLEAN) and key.values]
    if not nameable:
        return Draft(draw.select(block))
    across = rng.choice(nameable)
    down = next((key for key in block.keys if key != across), Term("'all'", Kind.TEXT))
    sums = [argument for family in draw.view.families for call in family if (argument := summand(call))]
    value, call = (rng.choice(sums), rng.choice(("sum(v)", "avg(v)"))) if sums else ("1", "count(*)")

    scope = draw.scope(block, value)
    outputs = f"{down.sql} AS down, {across.sql} AS across, {value} AS v"
    rows = scope.spell(f"({scope.cte}SELECT {outputs} {from_where(scope, block)})")
    listed = ", ".join(map(literal, some(rng, across.values, 1, 3)))
    forms = [
        f"PIVOT {rows} ON across USING {call} GROUP BY down",
        f"PIVOT {rows} ON across IN ({listed}) USING {call} GROUP BY down ORDER BY down",
        f"SELECT * FROM {rows} PIVOT ({call} FOR across IN ({listed}) GROUP BY down)",
    ]
    return Draft(rng.choice(forms))


def _view_itself(draw: Drawer) -> Draft:
    view = draw.view
    return Draft(draw.rng.choice((view.select, f"SELECT * FROM {view.name}")), case_blind=view.shows_nocase)


def _unanswerable(draw: Drawer) -> Draft:
    """What no aggregate may answer, written so that DuckDB's own answer is still certain."""
    block = draw.block(exact=True)
    calls = [
        "list(@fact.qty ORDER BY @fact.line)",
        "string_agg(@fact.channel, '/' ORDER BY @fact.line)",
        "last(@fact.amount ORDER BY @fact.line) || '' || max(@fact.line)",
        "approx_quantile(@fact.line, 0.5) IS NULL",
        "sum(@fact.qty + floor(random())::INTEGER)",
    ]
    forms = [
        draw.select(replace(block, measures=[*block.measures, Term(draw.rng.choice(calls), Kind.OTHER)])),
        draw.select(replace(block, filters=[*block.filters, "random() < 2"])),
        draw.select(block) + " USING SAMPLE 1000000 ROWS",
    ]
    return Draft(draw.rng.choice(forms), must_refuse=True)


_FORMS = {
    dressed_select: 66,
    _nested: 8,
    _set_operation: 5,
    _subquery: 4,
    _correlated: 1,
    _drill_across: 4,
    _pivot: 5,
    _view_itself: 3,
    _unanswerable: 4,
}
