"""Sums of a measure times floating-point weights that never vary within a group.

    sum(amount * share / days)   becomes   sum("sum(amount)" * share / days)

That is the same but for rounding, as long as no product overflows: infinity times 5 and -3 adds up to NaN, and times
their sum of 2 to infinity. So the SQL raises an error where one could, and the user's own text then gets to answer.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlglot import exp

from rolap.query.binder import Binder
from rolap.query.dialect import bare, function_name
from rolap.query.partials import Partial
from rolap.query.refusal import Refusal
from rolap.query.star import Call, Term

_SPARE_DIGITS = 240  # of a double's 308, after an exact number's 39 and a count of rows


@dataclass(frozen=True)
class Weight:
    term: Term
    divides: bool


def weighted_sum(
    product: Term, binder: Binder, value: Callable[[Term], str], row: Callable[[Partial], str]
) -> str | None:
    """One group's sum of a product, given the `value` of its keys and its partials. Raises Refusal, as they do."""
    measure, weights = product, list[Weight]()
    while binder.type_of(measure) == "DOUBLE" and (split := _split(measure, lambda term: _is_key(term, value))):
        measure, weights = split[0], [*weights, split[1]]
    if not weights:
        return None
    is_float = binder.type_of(measure) in ("FLOAT", "DOUBLE")
    # A sum of floats does not tell how large its terms were, so only weights within 1 are sure not to overflow one.
    if is_float and not all(is_degree(weight.term) and not weight.divides for weight in weights):
        return None
    digits = 0 if is_float else _SPARE_DIGITS // len(weights)
    result = f"CAST({row(Partial('float_sum' if is_float else 'sum', (measure,)))} AS DOUBLE)"
    risks = [f"NOT isfinite({result})"] * is_float
    for weight in reversed(weights):
        factor = f"CAST({value(weight.term)} AS DOUBLE)"
        result += f" {'/' if weight.divides else '*'} {factor}"
        risks.append(f"abs({factor}) < 1e-{digits}" if weight.divides else f"abs({factor}) > 1e{digits}")
    return f"CASE WHEN {' OR '.join(risks)} THEN error('a weighted sum may overflow') ELSE {result} END"


def without_degrees(call: Call) -> tuple[list[Call], list[Term]]:
    """What a sum that is weighted by fuzzy degrees can be put together from: plain calls, and terms over keys."""
    if call.function not in ("sum", "avg", "mean") or call.distinct:
        return [call], []
    measure, degrees = call.arguments[0], list[Term]()
    while split := _split(measure, is_degree):
        measure, degrees = split[0], [*degrees, split[1].term]
    return ([], [*degrees, measure]) if is_degree(measure) else ([replace(call, arguments=(measure,))], degrees)


def is_degree(term: Term) -> bool:
    """Whether it is meant to lie between 0 and 1. No answer relies on that."""
    return (function_name(term.node) or "").startswith("fuzzy_")


def _split(product: Term, is_weight: Callable[[Term], bool]) -> tuple[Term, Weight] | None:
    node = product.node
    if isinstance(node, exp.Mul | exp.Div):
        left, right = Term.of(bare(node.this)), Term.of(bare(node.expression))
        if is_weight(right):
            return left, Weight(right, isinstance(node, exp.Div))
        if isinstance(node, exp.Mul) and is_weight(left):
            return right, Weight(left, False)
    return None


def _is_key(term: Term, value: Callable[[Term], str]) -> bool:
    with suppress(Refusal):
        return bool(value(term))
    return False
