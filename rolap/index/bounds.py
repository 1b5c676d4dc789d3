"""Comparisons of a number with constants, as ranges of its codes, for a number with too many codes to list.

Such a filter can change its verdict only at its constants. So DuckDB evaluates it just around each of them, and the
meaning stays DuckDB's.
"""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from rolap.index.carriers import carrier_for, raw
from rolap.index.formulas import stored
from rolap.index.levels import listed
from rolap.ptree import Ranges
from rolap.query.binder import Binder
from rolap.query.dialect import Node, Ref, bare, render
from rolap.query.refusal import Refusal
from rolap.query.star import Term
from rolap.quoting import quote
from rolap.store.indexes import CODE, Field
from rolap.store.session import Session

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In, exp.Is)
_AROUND = np.arange(-2, 3)  # a constant of another type is rounded
_EXACT_IN_A_DOUBLE = 2**48


def constants_of(node: Node) -> list[str] | None:
    """The constants that a condition compares its one column with. None if it does anything else."""
    node = bare(node)
    sides = [bare(side) for side in node.iter_expressions()]
    if isinstance(node, exp.And | exp.Or | exp.Not):
        found = [constants_of(side) for side in sides]
        return None if None in found else [constant for some in found for constant in some or ()]
    if not isinstance(node, _COMPARISONS) or node.args.get("field"):
        return None
    constants = [side for side in sides if not isinstance(side, Ref)]
    is_plain = len(constants) == len(sides) - 1 and not any(side.find(Ref, exp.Any, exp.All) for side in constants)
    if not is_plain or (isinstance(node, exp.Is) and not isinstance(constants[0], exp.Null)):
        return None
    return [render(side) for side in constants]


def ranges_for(session: Session, binder: Binder, field: Field, filters: Sequence[Term], constants: list[str]) -> Ranges:
    """The codes that pass all the filters. Raises Refusal."""
    (attribute,) = filters[0].attributes
    marks = ", ".join(
        f"TRY_CAST(TRY_CAST(({c}) AS {attribute.type}) AS {carrier_for(field.columns[0]).sql})" for c in constants
    )
    kinds = ", ".join(f"typeof({constant})" for constant in constants)
    found = binder.relation(f"SELECT unnest([{marks}]), unnest([{kinds}])").to_arrow_table()
    if not all(_keeps_order(field, kind) for kind in found.column(1).to_pylist()):
        raise Refusal(f"{attribute.name} is compared with a constant that could round it; give that the column's type")
    # Clipping first keeps the sums from overflowing.
    values = raw(found.column(0))[0].clip(field.base + field.least, field.base + field.most)
    near = ((values - field.base)[:, None] + _AROUND).clip(field.least, field.most)
    codes = np.unique(np.append(near, [0, field.least, field.most]))

    probes, _held = listed(session, field, codes, attribute.name)
    test = " AND ".join(term.operand for term in filters)
    passing = binder.relation(f"SELECT {quote(CODE.name)} FROM {probes} WHERE {test}").to_arrow_table()
    passes = np.isin(codes, raw(passing.column(0))[0])
    if ((passes[2:] != passes[1:-1]) & (np.diff(codes[1:]) > 1)).any():
        raise Refusal(f"the filter on {attribute.name} changes between its constants; give those the column's type")
    return Ranges.of_runs(np.append(codes, field.most + 1), passes)


def _keeps_order(field: Field, kind: str) -> bool:
    """Whether comparing with a constant of this type keeps the column's values in order and apart."""
    if kind == "DOUBLE":
        return stored(0, field).magnitude < _EXACT_IN_A_DOUBLE
    return kind != "FLOAT" and ("TIME ZONE" not in kind or kind == field.columns[0].type)
