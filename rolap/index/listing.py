"""A SELECT that does not aggregate, as a StarQuery that groups by each column it shows and keeps every row."""

from sqlglot import exp

from rolap.query.block import Answer, Block
from rolap.query.dialect import Node, Raw
from rolap.query.refusal import Refusal
from rolap.query.scope import Instance, Scope
from rolap.query.star import Term


class Listing(Block):
    """An index holds the rows in another order than the table, so this refuses whatever could show that."""

    def __init__(self, scope: Scope, fact: Instance) -> None:
        select = scope.select
        if select is not scope.statement.tree or select.find(exp.Window):
            raise Refusal("it passes on the fact rows themselves, and what reads them may depend on their order")
        is_cut = any(select.args.get(clause) for clause in ("limit", "offset"))
        if not select.args.get("order") and (is_cut or len(scope.instances) == 1):
            raise Refusal("it returns the fact rows in the table's own order, which no index keeps; add ORDER BY")
        self._stars: dict[int, list[Term]] = {}  # by position in the select list
        super().__init__(scope, fact)

    def rewrite(self, answer: Answer) -> None:
        items: list[Node] = []
        for at, item in enumerate(self._select.expressions):
            items += [Raw(this=answer.expressions[term]) for term in self._stars[at]] if at in self._stars else [item]
        self._select.set("expressions", items)
        super().rewrite(answer)

    def _read_groups(self) -> None:
        for at, item in enumerate(self._select.expressions):
            if item.is_star and not isinstance(item, exp.Query):
                self._stars[at] = [self._star.term(node.copy()) for _, node in self._scope.outputs(item)]
                self._groups += self._stars[at]

    def _read(self, node: Node, clause: str) -> None:
        if item := self._sorted_item(node):
            widths = (len(self._stars.get(at, [item])) for at in range((item.index or 0) + 1))
            self._places.append((node, sum(widths)))
        elif not (node.parent is self._select and clause == "expressions" and node.index in self._stars):
            super()._read(node, clause)

    def _read_column(self, node: exp.Column, clause: str) -> None:
        if self._scope.column(node) is not None or not self._scope.aliased(node):
            self._groups.append(self._term(node))
        super()._read_column(node, clause)
