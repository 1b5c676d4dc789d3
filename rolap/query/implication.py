"""Whether one filter implies another, so that a filtered aggregate can serve a query.

The logic is here; every comparison of constants is left to DuckDB, as one boolean expression.
"""

from collections.abc import Sequence

from sqlglot import exp

from rolap.query.binder import Binder, is_constant
from rolap.query.dialect import Node, Ref, bare, bounds, operands, render
from rolap.query.meaning import is_momentary
from rolap.query.star import Term

_FAMILIES = (
    {"DATE", "TIMESTAMP"},
    {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT", "DECIMAL"},
)


def implies(conjuncts: Sequence[Term], goal: Term, binder: Binder) -> bool:
    """Whether every row that passes all the conjuncts passes the goal. False when unsure."""
    related = [term for term in conjuncts if term.attributes & goal.attributes or term == goal]
    if any(binder.pin(term.sql) == binder.pin(goal.sql) for term in related):
        return True
    related = [term for term in related if not term.node.find(exp.Query)]
    if not related or goal.node.find(exp.Query) or is_momentary(goal, binder):
        return False
    return bool(binder.value(f"TRY({_Prover(binder).follows([term.node for term in related], goal.node)})"))


class _Prover:
    def __init__(self, binder: Binder) -> None:
        self.binder = binder

    def follows(self, known: list[Node], goal: Node) -> str:
        """SQL that is true only if the goal follows from what is known."""
        known = [part for fact in known for part in _conjuncts(fact)]
        goals = _conjuncts(goal)
        if len(goals) > 1:
            return _join("AND", [self.follows(known, part) for part in goals])
        ways = [self._follows_from(fact, goals[0]) for fact in known]
        if len(choices := operands(goal, exp.Or)) > 1:
            ways += [self.follows(known, choice) for choice in choices]
        return _join("OR", ways)

    def _follows_from(self, fact: Node, goal: Node) -> str:
        if self.binder.pin(render(fact)) == self.binder.pin(render(goal)):
            return "true"
        if len(choices := operands(fact, exp.Or)) > 1:
            return _join("AND", [self.follows([choice], goal) for choice in choices])
        if isinstance(fact, exp.In) and fact.expressions:
            return _join("AND", [self._holds_at(fact.this, value, goal) for value in fact.expressions])
        if isinstance(fact, exp.EQ):
            sides = (fact.this, fact.expression)
            return _join("OR", [self._holds_at(subject, value, goal) for subject, value in (sides, sides[::-1])])
        known, wanted = self._bound(fact), self._bound(goal)
        if known and render(goal) == f"{known[0].operand} IS NOT NULL":
            return "true"
        if not known or not wanted or known[0] != wanted[0] or known[1][0] != wanted[1][0]:
            return "false"
        equal_will_do = len(known[1]) == 1 or len(wanted[1]) == 2
        return f"{known[2]} {known[1][0]}{'=' * equal_will_do} {wanted[2]}"

    def _holds_at(self, subject: Node, value: Node, goal: Node) -> str:
        """The goal with a value in the subject's place, if it reads nothing else."""
        term = Term.of(bare(subject))
        if not self._constant(term, value):
            return "false"
        stand_in = f"CAST({render(value)} AS {self.binder.type_of(term)})"
        others: list[Node] = []

        def replace(node: Node) -> str | None:
            if type(node) is type(term.node) and render(node) == term.sql:
                return stand_in
            others.extend([node] if isinstance(node, Ref) else [])
            return None

        sql = render(goal, replace)
        return "false" if others else sql

    def _bound(self, node: Node) -> tuple[Term, str, str] | None:
        """A comparison with a constant, as (subject, operator, constant)."""
        for subject, operator, limit in bounds(node):
            term = Term.of(bare(subject))
            if (constant := self._constant(term, limit)) and not self.binder.type_of(term).startswith("ENUM"):
                return term, operator, constant
        return None

    def _constant(self, subject: Term, value: Node) -> str | None:
        """The value as DuckDB compares it with the subject, if that comparison is exact."""
        constant = Term.of(bare(value))
        if not subject.attributes or not is_constant(constant) or is_momentary(constant, self.binder):
            return None
        if self.binder.is_loose(subject) or constant.node.find(exp.Collate):
            return None
        kind, its_kind = self.binder.type_of(subject), self.binder.type_of(constant)
        if its_kind in ("VARCHAR", kind):
            return f"CAST({constant.sql} AS {kind})"
        both = {kind.partition("(")[0], its_kind.partition("(")[0]}
        return constant.operand if any(both <= family for family in _FAMILIES) else None


def _conjuncts(node: Node) -> list[Node]:
    parts: list[Node] = []
    for part in operands(node, exp.And):
        if isinstance(part, exp.Between) and not part.args.get("symmetric"):
            parts.append(exp.GTE(this=part.this.copy(), expression=part.args["low"].copy()))
            parts.append(exp.LTE(this=part.this.copy(), expression=part.args["high"].copy()))
        else:
            parts.append(part)
    return parts


def _join(connector: str, parts: list[str]) -> str:
    return f" {connector} ".join(f"({part})" for part in parts) or "false"
