"""Arithmetic on a fact table's numbers, as NumPy does it, where that is sure to be what DuckDB does.

Each step's least and greatest possible value is worked out beforehand. If one could overflow, either the type that
DuckDB would use or 64 bits, the expression is left to DuckDB.
"""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from typing import Any

from sqlglot import exp

from rolap.index.carriers import DIGITS, floats, limits_of, scale_of
from rolap.query.binder import Binder
from rolap.query.dialect import Node, Ref, bare
from rolap.query.refusal import Refusal
from rolap.query.star import Attribute, Term
from rolap.store.indexes import Field

Gathered = Mapping[int, Any]
"""For some fields, by their place in the index, each row's code plus the field's base."""
Fields = Callable[[Attribute], tuple[int, Field]]

_OPERATORS: dict[type[Node], Callable[[Any, Any], Any]] = {
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
}


@dataclass(frozen=True)
class Formula:
    """It is NULL where any of its fields is. A decimal is computed as an integer, leaving out the point."""

    compute: Callable[[Gathered], Any]
    fields: frozenset[int]
    extent: tuple[int, int] | None  # None for floating point
    scale: int = 0

    @property
    def magnitude(self) -> int:
        return max(map(abs, self.extent or (0,)))


def stored(at: int, field: Field) -> Formula:
    """A number or a float, as it is."""
    if field.kind == "float":
        return Formula(lambda gathered: floats(gathered[at]), frozenset([at]), None)
    extent = field.base + field.least, field.base + max(field.least, field.most)
    return Formula(operator.itemgetter(at), frozenset([at]), extent, scale_of(field.columns[0].type) or 0)


def formula_of(term: Term, fields: Fields, binder: Binder) -> Formula:
    """Raises Refusal."""
    node = bare(term.node)
    if isinstance(node, Ref):
        at, field = fields(node.this)
        if field.kind in ("number", "float") and not node.this.table.parent:
            return stored(at, field)
    elif isinstance(node, exp.Literal) and not node.is_string:
        return _constant(node, binder.type_of(term))
    elif type(node) is exp.Cast and binder.type_of(term) == "DOUBLE":
        return _as_float(_operand(node.this, fields, binder))
    elif isinstance(node, exp.Div) and binder.type_of(term) == "DOUBLE":
        left, right = (_operand(side, fields, binder) for side in (node.this, node.expression))
        if right.extent and not right.extent[0] <= 0 <= right.extent[1]:  # what x / 0 gives is a matter of settings
            return _combined(operator.truediv, _as_float(left), _as_float(right), None)
    elif type(node) in _OPERATORS:
        kind = binder.type_of(term)
        left, right = (_operand(side, fields, binder) for side in (node.this, node.expression))
        if kind == "DOUBLE":
            return _combined(_OPERATORS[type(node)], _as_float(left), _as_float(right), None)
        if (scale := scale_of(kind)) is not None:
            return _exact(_OPERATORS[type(node)], left, right, kind, scale)
    raise Refusal(f"the kernels don't compute {term}")


def _operand(node: Node, fields: Fields, binder: Binder) -> Formula:
    term = Term.of(bare(node))
    if scale_of(kind := binder.type_of(term)) is None and kind != "DOUBLE":
        raise Refusal(f"the kernels don't compute with the type {kind}")
    return formula_of(term, fields, binder)


def _constant(literal: Node, kind: str) -> Formula:
    digits, scale = literal.name.replace("_", ""), scale_of(kind)
    if scale is None:
        number = float(digits)
        return Formula(lambda _: number, frozenset(), None)
    if not digits.replace(".", "").isdecimal() or len(digits) > DIGITS:
        raise Refusal(f"the kernels don't compute with {digits}")
    whole = int(Decimal(digits).scaleb(scale))
    return Formula(lambda _: whole, frozenset(), (whole, whole), scale)


def _exact(apply: Callable[[Any, Any], Any], left: Formula, right: Formula, kind: str, scale: int) -> Formula:
    natural = left.scale + right.scale if apply is operator.mul else max(left.scale, right.scale)
    if natural == scale <= DIGITS and left.extent and right.extent:
        if apply is not operator.mul:
            left, right = _rescaled(left, scale), _rescaled(right, scale)
        assert left.extent and right.extent
        corners = [apply(*pair) for pair in product(left.extent, right.extent)]
        least, most = limits_of(kind)
        values = [*corners, *left.extent, *right.extent]
        if least <= min(values) and max(values) <= most and max(map(abs, values)) < 10**DIGITS:
            return _combined(apply, left, right, (min(corners), max(corners)), scale)
    raise Refusal("the arithmetic could overflow")


def _combined(
    apply: Callable[[Any, Any], Any], left: Formula, right: Formula, extent: tuple[int, int] | None, scale: int = 0
) -> Formula:
    def compute(gathered: Gathered) -> Any:
        return apply(left.compute(gathered), right.compute(gathered))

    return Formula(compute, left.fields | right.fields, extent, scale)


def _rescaled(formula: Formula, scale: int) -> Formula:
    factor = 10 ** (scale - formula.scale)
    if factor == 1 or not formula.extent:
        return formula
    low, high = formula.extent
    return Formula(
        lambda gathered: formula.compute(gathered) * factor, formula.fields, (low * factor, high * factor), scale
    )


def _as_float(formula: Formula) -> Formula:
    divisor = 10.0**formula.scale
    return (
        Formula(lambda gathered: formula.compute(gathered) / divisor, formula.fields, None)
        if formula.extent
        else formula
    )
