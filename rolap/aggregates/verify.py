"""Computing an aggregate again, the plain way, and comparing it with what queries are given."""

from collections.abc import Iterable
from dataclasses import replace

from rolap.aggregates.aggregate import Aggregate
from rolap.aggregates.build import roll_ups
from rolap.aggregates.design import Design
from rolap.aggregates.grouping import group_facts, merge_groups, same_group, stored_dictionaries
from rolap.aggregates.state import State
from rolap.query.binder import Binder
from rolap.query.dialect import call
from rolap.query.joins import base_tables, star_sql
from rolap.query.partials import Partial
from rolap.query.star import Term

_TOLERANCE = 1e-9


def count_wrong_groups(aggregate: Aggregate, state: State, verified: Iterable[Aggregate]) -> int:
    """The groups that are missing, spurious or different. Raises Refusal for an aggregate that is not in use.

    One that agrees with an aggregate that was `verified` in all its partials is right too, and costs no scan.
    """
    design, catalog, rows = aggregate.design, state.session.catalog, state.rows(aggregate)
    # Rounding errors grow with the size of what was added, not with the sum.
    sizes = [_magnitude(partial) for partial in design.partials if partial.kind == "float_sum"]
    wider = replace(design, partials=tuple(dict.fromkeys([*design.partials, *sizes])), stored_names=())
    renamed = ", ".join(map(wider.column, design.names))
    found = f"({merge_groups(design, f'FROM {rows.sql}')}) AS found({renamed})"
    agree = " AND ".join(f"({_agrees(wider, partial)})" for partial in design.partials if partial not in rows.lost)

    def differences(expected: str) -> int:
        pairs = f"{found} FULL JOIN ({expected}) AS expected ON {same_group(wider, 'found', 'expected')}"
        return int(state.session.value(f"SELECT count(*) FROM {pairs} WHERE ({agree}) IS NOT TRUE"))

    rolled_up = next(roll_ups(wider, verified, lambda parent: state.rows(parent).sql, Binder(catalog)), None)
    if rolled_up and not differences(rolled_up.sql):
        return 0
    return differences(_from_the_facts(aggregate, wider, state))


def _from_the_facts(aggregate: Aggregate, wider: Design, state: State) -> str:
    design, catalog, delta = aggregate.design, state.session.catalog, state.delta(aggregate)
    dictionaries = {
        partial: f"(FROM {table} UNION ALL ({delta.new_codes_sql(partial, table)}))" if delta else table
        for partial, table in stored_dictionaries(aggregate, catalog).items()
    }
    star = star_sql(design.tables, design.attributes, base_tables(catalog))
    bits = {wider.names[partial]: aggregate.bits.get(design.names[partial], 0) for partial in design.partials}
    grouped = group_facts(replace(aggregate, design=wider, bits=bits), star, dictionaries)
    # bool_or keeps DuckDB from grouping by the foreign keys before it joins, which can make a group of each fact.
    return f"{grouped} AND bool_or(true)"


def _magnitude(partial: Partial) -> Partial:
    return Partial("float_sum", (Term.of(call("abs", partial.arguments[0].node)),))


def _agrees(design: Design, partial: Partial) -> str:
    found, expected = (f"{side}.{design.column(partial)}" for side in ("found", "expected"))
    if partial.kind == "count":
        return f"coalesce({found}, 0) = coalesce({expected}, 0)"
    if partial.kind == "float_sum":
        return _is_near(found, expected, f"expected.{design.column(_magnitude(partial))}")
    if partial.kind == "moments":
        x, y, xy, n = (f"abs({expected}.{name})" for name in ("x", "y", "xy", "n"))
        spread = f"sqrt({xy} / {n})"
        scales = {"x": f"1 + {x} + {spread}", "y": f"1 + {y} + {spread}", "xy": f"1 + 1000 * {xy} + {n} * {x} * {y}"}
        near = (_is_near(f"{found}.{name}", f"{expected}.{name}", scale) for name, scale in scales.items())
        return " AND ".join([f"coalesce({found}.n, 0) = {expected}.n", *near])
    if partial.rules.is_list:
        return f"list_sort(coalesce({found}, [])) = list_sort(coalesce({expected}, []))"
    return f"{found} IS NOT DISTINCT FROM {expected}"


def _is_near(found: str, expected: str, scale: str) -> str:
    same = f"{found} IS NOT DISTINCT FROM {expected} OR NOT (isfinite({found}) OR isfinite({expected}))"
    return f"({same} OR abs({found} - {expected}) <= {_TOLERANCE} * ({scale}))"
