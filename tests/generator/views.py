"""Random materialized views."""

from dataclasses import dataclass, replace
from random import Random
from typing import Any

from tests.generator.expressions import COUNT, any_attribute, function_of, measure_family, truncation
from tests.generator.groupings import draw_grouping
from tests.generator.joins import draw_scope
from tests.generator.stars import FACT, Join, Star, Table
from tests.generator.terms import Kind, Term, chance, literal, roles_in


@dataclass(frozen=True)
class Restriction:
    """A view's filter, in pieces, so that a query can repeat it with another constant."""

    term: Term
    operator: str
    value: Any


@dataclass(frozen=True)
class View:
    name: str
    fact: Table
    keys: list[Term]
    families: list[list[Term]]  # the first call of each family is in the view
    restriction: Restriction | None
    select: str = ""
    joins: tuple[Join, ...] = ()

    @property
    def ddl(self) -> str:
        return f"CREATE MATERIALIZED VIEW {self.name} AS {self.select}"

    @property
    def shows_nocase(self) -> bool:
        return any(term.kind is Kind.NOCASE for term in (*self.keys, *(family[0] for family in self.families)))


def draw_views(rng: Random, star: Star) -> list[View]:
    """A few views of the first fact table, and the first of them again on the second, to drill across to."""
    sales, refunds = star.facts
    views = [_draw_view(rng, star, f"v{number}", sales) for number in range(rng.randint(1, 3))]
    views.append(replace(views[0], name="v_refunds", fact=refunds))
    return [_written_out(rng, star, view) for view in views]


def _draw_view(rng: Random, star: Star, name: str, fact: Table) -> View:
    keys = [key for _ in range(rng.choice((0, 1, 2, 2, 3, 3, 3, 4, 4))) for key in _draw_keys(rng, star)]
    families = [measure_family(rng, star) for _ in range(rng.randint(1, 5))]
    restriction = None
    if chance(rng, 0.2):
        term = any_attribute(rng, star)
        restriction = Restriction(term, rng.choice(("=", "<>", "<", "<=", ">", ">=")), rng.choice(term.values))
    return View(name, fact, list(dict.fromkeys(keys)), families, restriction)


def _draw_keys(rng: Random, star: Star) -> list[Term]:
    if chance(rng, 0.3):
        join = rng.choice(list(star.joins.values()))
        return [column.term(join.parent) for column in join.foreign_key]
    if chance(rng, 0.2):
        return [truncation(rng, rng.choice([star.term("sold_on"), star.term("sold_at"), star.term("day", "ordered")]))]
    attribute = any_attribute(rng, star)
    return [function_of(rng, attribute) if chance(rng, 0.1) else attribute]


def _written_out(rng: Random, star: Star, view: View) -> View:
    keys = [key.sql for key in view.keys]
    outputs = keys + [family[0].sql for family in view.families] + [COUNT.sql] * chance(rng, 0.5)
    filters = [f"{r.term.sql} {r.operator} {literal(r.value)}"] if (r := view.restriction) else []
    roles = roles_in(outputs + filters) | {rng.choice(list(star.joins)) if chance(rng, 0.15) else FACT}
    scope = draw_scope(rng, star, view.fact, roles, plain=True)

    sql = f"SELECT {', '.join(f'{output} AS c{number}' for number, output in enumerate(outputs))} FROM {scope.tables}"
    if conditions := scope.conditions + filters:
        sql += f" WHERE {' AND '.join(conditions)}"
    if keys and len(keys) <= 3 and chance(rng, 0.2):
        sql += f" GROUP BY {draw_grouping(rng, keys).sql}"
    elif keys:
        sql += f" GROUP BY {rng.choice(('ALL', ', '.join(keys)))}"
    if chance(rng, 0.1):
        sql += " HAVING count(*) > 2"
    return replace(view, select=scope.spell(sql), joins=tuple(star.joins_reaching(roles)))
