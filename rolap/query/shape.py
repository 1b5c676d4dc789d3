"""The shape of a query: what an aggregate needs in order to answer it, whatever its constants are."""

from dataclasses import replace

from sqlglot import exp

from rolap.query.dialect import Node, Ref, Slot, bare
from rolap.query.star import Call, StarQuery, Term, attributes_of
from rolap.query.time_grain import Buckets, bucket_for
from rolap.query.weights import without_degrees


def shape_of(query: StarQuery) -> StarQuery:
    """A query with no filter that groups by everything the original tests, filtered columns first.

    It holds none of the original's values. Only the numbers in a measure's arithmetic stay, as in `price * (1 - off)`.
    """
    tested = [term for term in query.filters if not term.is_flag]
    calls: list[Call] = []
    for call in query.calls:
        calls += _unconditional(call, tested)
    joins = [join for join in query.joins if not any(isinstance(step.source, str) for step in join.path)]
    # What can't be stored is joined back, by its foreign key.
    outside = [key.term for join in query.joins if join not in joins for key in join.foreign_key]
    keys = [key for term in (*tested, *query.groups, *outside) for key in _keys_for(term)]
    tables = {query.fact, *joins}
    return StarQuery(
        query.fact,
        tuple(joins),
        groups=tuple(key for key in dict.fromkeys(keys) if all(a.table in tables for a in key.attributes)),
        calls=tuple(c for c in dict.fromkeys(calls) if all(a.table in tables for a in attributes_of(c.terms))),
    )


def label_of(shape: StarQuery) -> str:
    calls = ", ".join(map(str, shape.calls)) or f"rows of {shape.fact.name}"
    return f"{calls} by {', '.join(map(str, shape.groups))}" if shape.groups else calls


def _keys_for(term: Term) -> list[Term]:
    if term.attribute or Buckets.of(term):
        return [term]
    return [bucket_for(term, attribute) or attribute.term for attribute in attributes_of([term]) if attribute.column]


def _unconditional(call: Call, tested: list[Term]) -> list[Call]:
    """The calls that a conditional one can be put together from. Its conditions are added to `tested`."""
    if call.condition:
        tested.append(call.condition)
        call = replace(call, condition=None)
    plain, degrees = without_degrees(call)
    if degrees:
        tested += degrees
        return [part for other in plain for part in _unconditional(other, tested)]
    if not any(_holds_values(term.node) for term in call.arguments[: 1 if "quantile" in call.function else None]):
        return [call]
    case = call.arguments[0].node
    if len(call.arguments) > 1 or not isinstance(case, exp.Case):
        tested += call.arguments
        return []
    tests = [case.this, *(when.this for when in case.args["ifs"])]
    tested += [Term.of(bare(test)) for test in tests if test]
    results = [*(when.args["true"] for when in case.args["ifs"]), case.args.get("default")]
    branches = [replace(call, arguments=(Term.of(bare(result)),)) for result in results if result and result.find(Ref)]
    return [part for branch in branches for part in _unconditional(branch, tested)]


def _holds_values(node: Node) -> bool:
    return any(isinstance(part, exp.Predicate | exp.Case | Slot) or part.is_string for part in node.walk())
