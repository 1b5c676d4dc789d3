"""Leaving a query's constants open, so that its plan serves other constants too.

    WHERE year >= 2026 - 1 ... HAVING sum(amount) > 100 LIMIT 20

Only literals that can't change a column's name or type become slots. The rest are a part of the plan.
"""

from collections.abc import Collection, Iterator, Sequence

from sqlglot import exp

from rolap.query.dialect import Node, Slot, function_name
from rolap.tokens import Token

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between, exp.Like, exp.ILike)
_LOGIC = (exp.Connector, exp.Paren, exp.Not, *_COMPARISONS)
_COMPUTING = (exp.Paren, exp.Cast, exp.Neg, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.DPipe, exp.Anonymous)


def open_slots(tree: Node, tokens: Sequence[Token], aggregates: Collection[str]) -> set[str]:
    """Put slots in the tree. Each is named by its literal's number among the tokens."""
    numbers = {token.start: str(at) for at, token in enumerate(token for token in tokens if token.is_literal)}
    selects = [select for select in tree.find_all(exp.Select) if not _names_a_column(select)]
    opened = set()
    for literal in [literal for select in selects for literal in _free_literals(select, aggregates)]:
        if number := numbers.get(literal.meta_get("start")):
            _swap(literal, Slot(this=number))
            opened.add(number)
    return opened


def _names_a_column(node: Node) -> bool:
    """In a select list or a PIVOT's cells, the text of a subquery is a part of a column's name."""
    while parent := node.parent:
        if isinstance(parent, exp.Select | exp.Pivot) and node.arg_key in ("expressions", "using"):
            return True
        node = parent
    return False


def _free_literals(select: exp.Select, aggregates: Collection[str]) -> Iterator[Node]:
    def is_aggregate(node: Node) -> bool:
        return function_name(node) in aggregates

    # Without an aggregate, a comparison in HAVING may be a grouping expression, and those are matched by their text.
    of_groups = [node for node in _comparisons(select.args.get("having")) if any(map(is_aggregate, node.walk()))]
    for comparison in (*_comparisons(select.args.get("where")), *of_groups):
        for operand in comparison.iter_expressions():
            if not any(is_aggregate(node) or isinstance(node, exp.Column | exp.Query) for node in operand.walk()):
                yield from _literals(operand)
    for clause in filter(None, map(select.args.get, ("limit", "offset"))):
        if isinstance(clause.expression, exp.Literal):
            yield clause.expression


def _comparisons(clause: Node | None) -> list[Node]:
    nodes = clause.this.dfs(prune=lambda node: not isinstance(node, _LOGIC)) if clause else ()
    return [node for node in nodes if isinstance(node, _COMPARISONS)]


def _literals(constant: Node) -> Iterator[Node]:
    nodes = constant.dfs(prune=lambda node: not isinstance(node, _COMPUTING))
    return (node for node in nodes if isinstance(node, exp.Literal))


def _swap(old: Node, new: Node) -> None:
    """sqlglot's own `replace` visits the whole list that a node is in, which a long IN list can't afford."""
    if old.parent and old.arg_key and old.index is not None:
        old.parent.args[old.arg_key][old.index] = new
        new.parent, new.arg_key, new.index = old.parent, old.arg_key, old.index
    else:
        old.replace(new)
