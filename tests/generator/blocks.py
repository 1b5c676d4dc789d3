"""One aggregating SELECT, drawn near enough to a view that the view can usually answer it."""

from dataclasses import dataclass
from random import Random

from tests.generator import expressions
from tests.generator.filters import Constants, membership, predicate
from tests.generator.joins import Scope, draw_scope
from tests.generator.stars import Join, Star, Table
from tests.generator.terms import Kind, Term, chance, roles_in
from tests.generator.views import View

STRAY = 0.03  # how often a key or measure is drawn with no regard for the view


@dataclass(frozen=True)
class Block:
    fact: Table
    keys: list[Term]
    measures: list[Term]
    filters: list[str]

    @property
    def terms(self) -> list[Term]:
        return self.keys + self.measures


@dataclass(frozen=True)
class Drawer:
    """Draws the parts of a query. Its shape must depend on `rng` alone, and never on a constant."""

    rng: Random
    constants: Constants
    star: Star
    view: View

    def block(self, *, exact: bool = False) -> Block:
        """With `exact`, no output is rounded or case-blind, so that another query can safely compute on it."""
        keys = [self.key() for _ in range(self.rng.choice((0, 1, 1, 1, 2, 2, 3)))] if self.view.keys else []
        measures = [self.measure() for _ in range(self.rng.randint(1, 3))]
        if exact:
            keys = [key for key in keys if key.kind is not Kind.NOCASE]
            measures = [m for m in measures if m.kind not in (Kind.ROUNDED, Kind.NOCASE)] or [expressions.COUNT]
        return Block(self.view.fact, list({key.sql: key for key in keys}.values()), measures, self.filters())

    def key(self) -> Term:
        key = self._attribute()
        if key.sql.endswith(".zip") and chance(self.rng, 0.4):  # fails on some rows, which may not be read
            return Term(f"{key.sql}::INTEGER", Kind.INTEGER, (1, 20))
        is_time = key.truncates or key.kind in (Kind.DATE, Kind.TIMESTAMP)
        return expressions.function_of(self.rng, key) if chance(self.rng, 0.6 if is_time else 0.2) else key

    def measure(self) -> Term:
        rng = self.rng
        if chance(rng, 0.15):
            measure = expressions.COUNT
        elif self.view.keys and chance(rng, 0.15):
            measure = expressions.measure_over_key(rng, self._attribute())
        elif chance(rng, STRAY):
            measure = rng.choice(expressions.measure_family(rng, self.star))
        else:
            family = rng.choice(self.view.families)
            measure = family[0] if chance(rng, 0.5) else rng.choice(family)

        if self.view.keys and "FILTER" not in measure.sql and chance(rng, 0.12):
            measure = self._conditional(measure)
        return expressions.arithmetic(rng, measure) if chance(rng, 0.12) else measure

    def filters(self) -> list[str]:
        rng = self.rng
        filters = [self._condition() for _ in range(rng.choice((0, 0, 1, 1, 2)))] if self.view.keys else []
        if len(filters) == 2 and chance(rng, 0.3):
            filters = [f"({filters[0]} OR {filters[1]})"]
        if (keyed := self._keyed_joins()) and chance(rng, 0.15):
            filters.append(membership(rng, self.constants, rng.choice(keyed)))
        if (restriction := self.view.restriction) and chance(rng, 0.92):
            # The view's own constant, or another, which may or may not imply it.
            value = self.constants.among((restriction.value,) * 2 * len(values := restriction.term.values) + values)
            operator = restriction.operator if chance(rng, 0.8) else rng.choice(("=", "<", ">="))
            filters.append(f"{restriction.term.sql} {operator} {value}")
        return rng.sample(filters, len(filters))

    def scope(self, block: Block, *other_texts: str) -> Scope:
        roles = roles_in([*(term.sql for term in block.terms), *block.filters, *other_texts])
        if (idle := [*self.view.joins, *self._keyed_joins()]) and chance(self.rng, 0.25):
            roles.add(self.rng.choice(idle).role)  # a join that nothing reads still drops orphans
        return draw_scope(self.rng, self.star, block.fact, roles)

    def select(self, block: Block) -> str:
        """The block with no frills, its columns named k0, k1, ... and m0, m1, ..."""
        outputs = [f"{key.sql} AS k{number}" for number, key in enumerate(block.keys)]
        outputs += [f"{measure.sql} AS m{number}" for number, measure in enumerate(block.measures)]
        group_by = f" GROUP BY {', '.join(key.sql for key in block.keys)}" if block.keys else ""
        scope = self.scope(block)
        return scope.spell(select_from_where(self.rng, scope, block, ", ".join(outputs)) + group_by)

    def _attribute(self) -> Term:
        if not self.view.keys or chance(self.rng, STRAY):
            return expressions.any_attribute(self.rng, self.star)
        if (keyed := self._keyed_joins()) and chance(self.rng, 0.45):
            return self.rng.choice(expressions.attributes(self.star, self.rng.choice(keyed).role))
        return self.rng.choice(self.view.keys)

    def _keyed_joins(self) -> list[Join]:
        """The dimensions that can be joined back to the view's keys."""
        keyed: dict[str, Join] = {}
        for join in self.star.joins.values():
            if join.parent in keyed or all(column.term(join.parent) in self.view.keys for column in join.foreign_key):
                keyed[join.role] = join
        return list(keyed.values())

    def _condition(self) -> str:
        return predicate(self.rng, self.constants, self.key() if chance(self.rng, 0.3) else self._attribute())

    def _conditional(self, measure: Term) -> Term:
        condition = self._condition()
        if (argument := expressions.summand(measure)) and chance(self.rng, 0.6):
            otherwise = self.rng.choice(("", " ELSE 0", " ELSE 1"))
            return Term(f"sum(CASE WHEN {condition} THEN {argument}{otherwise} END)", measure.kind, measure.values)
        return Term(f"{measure.sql} FILTER (WHERE {condition})", measure.kind, measure.values)


def select_from_where(rng: Random, scope: Scope, block: Block, outputs: str) -> str:
    """In the standard order, or with FROM first as DuckDB allows."""
    if chance(rng, 0.15):
        return f"{scope.cte}FROM {scope.tables} SELECT {outputs}{_where(scope, block)}"
    return f"{scope.cte}SELECT {outputs} {from_where(scope, block)}"


def from_where(scope: Scope, block: Block) -> str:
    return f"FROM {scope.tables}{_where(scope, block)}"


def _where(scope: Scope, block: Block) -> str:
    conditions = scope.conditions + block.filters
    return f" WHERE {' AND '.join(conditions)}" if conditions else ""
