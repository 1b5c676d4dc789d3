"""The table of partials: what an aggregate stores per group, and how groups combine.

Building, rewriting and refreshing all read this table. `functions.py` says which partials finish into which function.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rolap.query.joins import group_by
from rolap.query.star import Term


@dataclass(frozen=True)
class Kind:
    """SQL templates. `{0}` and `{1}` are the arguments, `{p}` is one group's partial, and `{rows}` its count(*).

    Every merge passes over a NULL partial, so a group is left out by making its partial NULL.
    """

    label: str
    build: str
    merge: str
    from_keys: str | None = None  # the partial of a group in which the arguments never vary
    negated: str | None = None  # the partial that cancels `{p}`, if there is one
    lost: str = "true"  # if there is none: whether the removal of `{p}` may have changed `{kept}`
    is_list: bool = False


def _extreme(function: str, lost: str) -> Kind:
    return Kind(f"{function}({{0}})", f"{function}({{0}})", f"{function}({{p}})", from_keys="{0}", lost=lost)


def _mean(x: str, average: str) -> str:
    # An average of equal numbers need not be that number, and a variance of 0 must be 0.
    return f"CASE WHEN min({x}) = max({x}) THEN min({x}) ELSE {average} END"


def _unless_constant(x: str, y: str, comoment: str) -> str:
    return f"CASE WHEN min({x}) = max({x}) OR min({y}) = max({y}) THEN abs(0 * min({x}) * min({y})) ELSE {comoment} END"


# The spread between groups is Σ n(x - X)(y - Y), with X and Y the weighted means (Chan, Golub and LeVeque 1979).
# Written with covariances it takes one pass, and subtracts no large squares.
_MERGED_X, _MERGED_Y = (_mean(f"({{p}}).{x}", f"fsum(({{p}}).n * ({{p}}).{x}) / sum(({{p}}).n)") for x in "xy")
_BETWEEN = (
    f"count(({{p}}).x) * (covar_pop(({{p}}).n * ({{p}}).x, ({{p}}).y) - {_MERGED_X} * covar_pop(({{p}}).n, ({{p}}).y))"
)

KINDS = {
    "count": Kind(
        label="count({0})",
        build="count({0})",
        merge="CAST(sum({p}) AS BIGINT)",
        from_keys="CASE WHEN {0} IS NOT NULL THEN {rows} END",
        negated="-{p}",
    ),
    "sum": Kind("sum({0})", "sum({0})", "sum({p})", from_keys="CAST({0} AS {wide}) * {rows}", negated="-{p}"),
    # Subtracting 1e20 or infinity again would not give the old sum back.
    "float_sum": Kind("sum({0})", "sum({0})", "sum({p})", from_keys="CAST({0} AS DOUBLE) * {rows}"),
    "min": _extreme("min", lost="{p} <= {kept}"),
    "max": _extreme("max", lost="{p} >= {kept}"),
    "bool_and": _extreme("bool_and", lost="{p} <= {kept}"),
    "bool_or": _extreme("bool_or", lost="{p} >= {kept}"),
    "bit_and": _extreme("bit_and", lost="true"),
    "bit_or": _extreme("bit_or", lost="true"),
    "moments": Kind(
        label="moments({0}, {1})",
        build=f"struct_pack(n := count({{0}}), x := {_mean('{0}', 'favg({0})')}, y := {_mean('{1}', 'favg({1})')}, "
        f"xy := {_unless_constant('{0}', '{1}', 'regr_sxy({0}, {1})')})",
        merge=f"struct_pack(n := CAST(sum(({{p}}).n) AS BIGINT), x := {_MERGED_X}, y := {_MERGED_Y}, "
        f"xy := sum(({{p}}).xy) + {_unless_constant('({p}).x', '({p}).y', _BETWEEN)})",
        from_keys="CASE WHEN {0} IS NOT NULL THEN "
        "struct_pack(n := {rows}, x := {0}, y := {1}, xy := 0 * {0} * {1}) END",
    ),
    "values": Kind(
        label="value counts({0})",
        build="list_transform(map_entries(histogram({0})), lambda e: struct_pack(v := e.key, n := e.value::BIGINT))",
        merge="flatten(list({p}))",
        from_keys="CASE WHEN {0} IS NOT NULL THEN [struct_pack(v := {0}, n := {rows})] END",
        negated="list_transform({p}, lambda e: struct_pack(v := e.v, n := -e.n))",
        is_list=True,
    ),
    # A set of distinct values holds their numbers in a dictionary: as bits where it is dense, else as a list.
    "bitmap": Kind("distinct({0})", "bitstring_agg({code}, 0, {last_code})", "bit_or({p})"),
    "codes": Kind("distinct({0})", "list_distinct(list({code}))", "list_distinct(flatten(list({p})))", is_list=True),
}


@dataclass(frozen=True)
class Partial:
    kind: str
    arguments: tuple[Term, ...] = ()

    @property
    def rules(self) -> Kind:
        return KINDS[self.kind]

    @property
    def needs_dictionary(self) -> bool:
        return "{code}" in self.rules.build

    def build(self, **extras: object) -> str:
        return self.rules.build.format(*[term.operand for term in self.arguments] or "*", **extras)

    def merge(self, column: str) -> str:
        return self.rules.merge.format(p=column)

    def __str__(self) -> str:
        return self.rules.label.format(*self.arguments or "*")


ROWS = Partial("count")
"""count(*), which every aggregate stores."""


def with_netted_values(rows: str, groups: Sequence[str], values: Mapping[str, str]) -> str:
    """A subquery of `rows` and, for each group, an extra row that holds each of its values once.

    `values` maps a new column's name to the value counts of a row. Adding them up as rows is about a hundred times
    faster than as lists, so this comes before the merge.
    """
    keys = "".join(f"{column}, " for column in groups)
    netted = (
        f"SELECT {keys}list(struct_pack(v := v, n := n)) AS {name} FROM ("
        f"SELECT {keys}entry.v AS v, CAST(sum(entry.n) AS BIGINT) AS n"
        f" FROM (SELECT {keys}unnest({counts}) AS entry FROM rolap_rows)"
        f"{group_by([*groups, 'entry.v'])}) WHERE n > 0{group_by(groups)} HAVING count(*) > 0"
        for name, counts in values.items()
    )
    return f"(WITH rolap_rows AS ({rows}) {' UNION ALL BY NAME '.join(['FROM rolap_rows', *netted])})"
