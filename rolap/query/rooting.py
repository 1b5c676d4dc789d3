"""From a FROM clause's tables and conditions to a star around one of them."""

from sqlglot import exp

from rolap.names import Column, TableName
from rolap.query.dialect import Node, Ref, bare
from rolap.query.refusal import Refusal
from rolap.query.scope import Field, Instance, Scope
from rolap.query.star import Attribute, Table, Term


class Star:
    """A scope's tables as a tree of equi-joins, grown breadth first from the fact table.

    Equalities that the tree does not need, such as `customer.city = market.city`, are filters like any other.
    """

    def __init__(self, scope: Scope, fact: Instance) -> None:
        if fact.left_join is not None:
            raise Refusal(f"{fact.label} is on the optional side of an outer join; start the join from it")
        self._tables = {fact: Table(fact.source)}
        conditions = [condition.copy() for condition in scope.conditions]
        reached = [fact]
        for parent in reached:
            for child in scope.instances:
                if child not in self._tables and (on := _take_join(parent, child, conditions)):
                    self._add(child, parent, on)
                    reached.append(child)
        for instance in scope.instances:
            if instance not in self._tables:
                raise Refusal(
                    f"{instance.label} is not joined to {fact.label} by equal columns alone; "
                    "move any other condition of a left join to WHERE"
                )
        self.fact, *joins = self._tables.values()
        self.joins = tuple(joins)
        inner = [table.matched.term for instance, table in self._tables.items() if instance.left_join is None]
        self.filters = (*inner[1:], *map(self.term, conditions))

    def term(self, resolved: Node) -> Term:
        """Name the columns of a resolved expression, in place, by where they are in the star."""
        for ref in resolved.find_all(Ref):
            if isinstance(ref.this, Field):
                ref.set("this", Attribute(self._tables[ref.this.instance], ref.this.column))
        return Term.of(bare(resolved))

    def _add(self, child: Instance, parent: Instance, on: list[tuple[Column, Column]]) -> None:
        twin = 0 if isinstance(child.source, TableName) else len(self._tables)
        table = Table(child.source, self._tables[parent], tuple(sorted(set(on))), twin)
        while table.name in (other.name for other in self._tables.values()):
            table = Table(table.source, table.parent, table.on, table.twin + 1)
        self._tables[child] = table


def _take_join(parent: Instance, child: Instance, conditions: list[Node]) -> list[tuple[Column, Column]]:
    """The pairs of columns that join child to parent. An inner join's equalities are taken out of `conditions`."""
    if child.left_join is not None:
        pairs = [_equated(condition, parent, child) for condition in child.left_join]
        return [pair for pair in pairs if pair] if all(pairs) else []
    pairs = [_equated(condition, parent, child) for condition in conditions]
    conditions[:] = [condition for condition, pair in zip(conditions, pairs, strict=True) if not pair]
    return [pair for pair in pairs if pair]


def _equated(condition: Node, parent: Instance, child: Instance) -> tuple[Column, Column] | None:
    if not isinstance(condition, exp.EQ):
        return None
    sides = [bare(condition.this), bare(condition.expression)]
    columns = {side.this.instance: side.this.column for side in sides if isinstance(side, Ref)}
    theirs, ours = columns.get(parent), columns.get(child)
    return (theirs, ours) if theirs and ours else None
