"""The plainest filters on a small level, evaluated in NumPy, since a DuckDB statement is a fifth of a quick query.

Only integers and uncollated text, compared with constants of their own kind, are taken: there no cast is made, and
Python's order is DuckDB's. Without NOT, a comparison with NULL can count as false.
"""

import operator
import re
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from sqlglot import exp

from rolap.index.carriers import WHOLE_NUMBERS, Flags
from rolap.index.levels import Level
from rolap.query.binder import Binder
from rolap.query.dialect import Node, Ref, Slot, bare, operands
from rolap.query.star import Term
from rolap.quoting import fold

_MOST_ENTRIES = 5000
_COMPARISONS: dict[type[Node], Callable[[Any, Any], Any]] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}
_MOST_LISTED = 20
_TEXT, _INTEGER = re.compile(r"'(?:[^']|'')*'"), re.compile(r"[0-9]{1,18}")


class _NotPlainError(Exception):
    pass


def passing_directly(level: Level, filters: Sequence[Term], binder: Binder) -> Flags | None:
    """Which entries pass all the filters. None if only DuckDB can tell."""
    if level.count > _MOST_ENTRIES:
        return None
    try:
        passes: Flags = reduce(operator.and_, (_passing(term.node, level, binder) for term in filters))
    except _NotPlainError:
        return None
    return passes


def _passing(node: Node, level: Level, binder: Binder) -> Any:
    if isinstance(node, exp.And | exp.Or):
        parts = (_passing(part, level, binder) for part in operands(node, type(node)))
        return reduce(operator.and_ if isinstance(node, exp.And) else operator.or_, parts)
    column, given = node.this, {key for key, value in node.args.items() if value}
    if not isinstance(column, Ref) or column.this.type not in (*WHOLE_NUMBERS, "VARCHAR"):
        raise _NotPlainError
    if type(node) in _COMPARISONS and given == {"this", "expression"}:
        tests, both = [(_COMPARISONS[type(node)], node.expression)], False
    elif type(node) is exp.Between and given == {"this", "low", "high"}:
        tests, both = [(operator.ge, node.args["low"]), (operator.le, node.args["high"])], True
    elif type(node) is exp.In and given == {"this", "expressions"} and len(node.expressions) <= _MOST_LISTED:
        tests, both = [(operator.eq, item) for item in node.expressions], False
    else:
        raise _NotPlainError
    kind = str if column.this.type == "VARCHAR" else int
    constants = [(compare, _constant(bare(side), binder)) for compare, side in tests]
    if any(type(constant) is not kind for _, constant in constants) or binder.is_loose(column.this.term):
        raise _NotPlainError
    values, known = level.values(column.this)
    return known & reduce(operator.and_ if both else operator.or_, (test(values, value) for test, value in constants))


def _constant(node: Node, binder: Binder) -> object:
    """A parameter's or a literal's value; None for anything else."""
    if not isinstance(node, Slot):
        return None
    if node.this.startswith("$"):
        value = binder.parameters.get(fold(node.this[1:]))
        is_plain = value.isprintable() if isinstance(value, str) else isinstance(value, int) and abs(value) < 2**63
        return value if is_plain else None
    spelling = binder.literals[int(node.this)]
    if _TEXT.fullmatch(spelling):
        return spelling[1:-1].replace("''", "'")
    return int(spelling) if _INTEGER.fullmatch(spelling) else None
