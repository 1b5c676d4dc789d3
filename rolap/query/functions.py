"""The aggregate functions that can be finished from partials. To add one, add a recipe here.

A recipe asks a `Summary` for merged partials and returns the SQL of the result. Run against a source it rewrites a
call; run against a recorder it says what to store.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Protocol

from sqlglot import exp

from rolap.query.binder import Binder, is_constant
from rolap.query.dialect import is_operator, struct
from rolap.query.partials import Partial
from rolap.query.refusal import Refusal
from rolap.query.star import Call, Term


class Summary(Protocol):
    """The rows of a source, as one aggregate call sees them. Each method raises Refusal for what is not there."""

    @property
    def binder(self) -> Binder: ...

    def merged(self, partial: Partial) -> str:
        """An aggregate expression for the partial of a whole group."""

    def key(self, term: Term) -> str:
        """The value of a term that never varies within a row of the source."""

    def where(self, condition: Term) -> "Summary":
        """The rows on which the condition holds."""


Recipe = Callable[[Call, Summary], str]

_RECIPES: dict[str, tuple[int, Recipe]] = {}
_NUMBER = re.compile(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|HUGEINT|DECIMAL\(\d+,\d+\)|FLOAT|DOUBLE|BOOLEAN")
_SKETCHES = ("approx_count_distinct", "approx_quantile", "approx_top_k", "reservoir_quantile")
_LISTING = ("array_agg", "group_concat", "list", "listagg", "string_agg")
_ORDER_DEPENDENT = (*_LISTING, "any_value", "arbitrary", "first", "last", "mode")
_IGNORES_REPEATS = ("min", "max", "bool_and", "bool_or", "bit_and", "bit_or")
_UNMERGED = ("approx_count_distinct", "bit_xor", "entropy", "histogram", "kurtosis", "mad", "product", "skewness")


def check_ignores_order(aggregate: Call) -> None:
    """Refuse a call unless it is known to give the same for the same rows in any order."""
    if aggregate.function not in (*_RECIPES, *_UNMERGED):
        raise Refusal(f"{aggregate.function}() may depend on the order of the rows, which only the table keeps")


def finish(aggregate: Call, summary: Summary) -> str:
    """The SQL that computes an aggregate call from a summary."""
    name = aggregate.function
    if name in _SKETCHES:
        raise Refusal(f"merged sketches would not give the value of {name}(); use the exact function")
    if name in _ORDER_DEPENDENT:
        raise Refusal(f"{name}() depends on the order of the rows, which an aggregate does not keep")
    arity, recipe = _RECIPES.get(name, (-1, None))
    takes_distinct = name in (*_IGNORES_REPEATS, "count", "sum", "avg", "mean")
    if recipe is None or len(aggregate.arguments) > arity or (aggregate.distinct and not takes_distinct):
        raise Refusal(f"{aggregate} is not among the functions that can be merged from groups")
    if aggregate.condition is None:
        return recipe(aggregate, summary)
    unfiltered = replace(aggregate, condition=None)
    with suppress(Refusal):
        return recipe(unfiltered, summary.where(aggregate.condition))
    # Each of these functions skips NULLs, so a filter can be stored as a part of the first argument.
    first, *others = aggregate.arguments or [Term.of(exp.Literal.number(1))]
    return recipe(replace(unfiltered, arguments=(first.only_if(aggregate.condition), *others)), summary)


def _recipe(*names: str, arity: int = 1) -> Callable[[Recipe], Recipe]:
    def register(recipe: Recipe) -> Recipe:
        _RECIPES.update(dict.fromkeys(names, (arity, recipe)))
        return recipe

    return register


@_recipe("count")
def _count(aggregate: Call, summary: Summary) -> str:
    if not aggregate.distinct:
        return f"coalesce({summary.merged(Partial('count', aggregate.arguments))}, 0)"
    (argument,) = aggregate.arguments
    with suppress(Refusal):
        return f"count(DISTINCT {summary.key(argument)})"
    with suppress(Refusal):
        return f"CAST(coalesce(bit_count({summary.merged(Partial('bitmap', (argument,)))}), 0) AS BIGINT)"
    with suppress(Refusal):
        return f"coalesce(len({_distinct_values(argument, summary)}), 0)"
    return f"coalesce(len({summary.merged(Partial('codes', (argument,)))}), 0)"


@_recipe("sum")
def _sum(aggregate: Call, summary: Summary) -> str:
    (argument,) = aggregate.arguments
    is_float = _number_type(argument, summary) in ("FLOAT", "DOUBLE")
    if aggregate.distinct:
        with suppress(Refusal):
            return f"sum(DISTINCT {summary.key(argument)})"
        return f"list_sum({_distinct_values(argument, summary)})"
    return summary.merged(Partial("float_sum" if is_float else "sum", (argument,)))


@_recipe("avg", "mean")
def _avg(aggregate: Call, summary: Summary) -> str:
    return f"(CAST({_sum(aggregate, summary)} AS DOUBLE) / {_count(aggregate, summary)})"


@_recipe("count_if", "countif")
def _count_if(aggregate: Call, summary: Summary) -> str:
    return summary.merged(Partial("sum", (aggregate.arguments[0].cast("BOOLEAN").cast("INTEGER"),)))


@_recipe(*_IGNORES_REPEATS)
def _extreme(aggregate: Call, summary: Summary) -> str:
    return summary.merged(Partial(aggregate.function, aggregate.arguments))


@_recipe("arg_min", "argmin", "min_by", "arg_max", "argmax", "max_by", arity=2)
def _arg_extreme(aggregate: Call, summary: Summary) -> str:
    value, by = aggregate.arguments
    binder = summary.binder
    if binder.type_of(by) == "VARCHAR" and binder.is_loose(by):
        raise Refusal(f"{aggregate} orders by text that has a collation")
    pair = _where_known(_where_known(Term.of(struct(k=by.node, v=value.node)), value), by)
    best = summary.merged(Partial("min" if "min" in aggregate.function else "max", (pair,)))
    return f"CAST(({best}).v AS {binder.type_of(aggregate)})"


# Each formula is NULL for too few rows. {n} counts the rows, {x} and {y} are means, and {xx}, {yy} and {xy} are
# centred sums of products.
_ONE_VARIABLE = {
    "var_pop": "{xx} / {n}",
    "var_samp": "{xx} / nullif({n} - 1, 0)",
    "variance": "{xx} / nullif({n} - 1, 0)",
    "stddev_pop": "sqrt({xx} / {n})",
    "stddev_samp": "sqrt({xx} / nullif({n} - 1, 0))",
    "stddev": "sqrt({xx} / nullif({n} - 1, 0))",
}
_TWO_VARIABLES = {
    "covar_pop": "{xy} / {n}",
    "covar_samp": "{xy} / nullif({n} - 1, 0)",
    "corr": "CASE WHEN {xx} = 0 OR {yy} = 0 THEN 'nan'::DOUBLE ELSE {xy} / sqrt({xx}) / sqrt({yy}) END",
    "regr_count": "CAST(coalesce({n}, 0) AS UINTEGER)",
    "regr_avgx": "{x}",
    "regr_avgy": "{y}",
    "regr_sxx": "{xx}",
    "regr_syy": "{yy}",
    "regr_sxy": "{xy}",
    "regr_slope": "CASE WHEN {xx} = 0 THEN 'nan'::DOUBLE ELSE {xy} / {xx} END",
    "regr_intercept": "{y} - {x} * {xy} / nullif({xx}, 0)",
    "regr_r2": "CASE WHEN {xx} = 0 THEN NULL WHEN {yy} = 0 THEN 1 ELSE {xy} / {xx} * {xy} / {yy} END",
}


@_recipe(*_ONE_VARIABLE)
@_recipe(*_TWO_VARIABLES, arity=2)
def _statistic(aggregate: Call, summary: Summary) -> str:
    for argument in aggregate.arguments:
        _number_type(argument, summary)
    y, x = (aggregate.arguments[at].cast("DOUBLE") for at in (0, -1))
    if x != y:
        x, y = _where_known(x, y), _where_known(y, x)

    def moments(first: Term, second: Term) -> str:
        return f"({summary.merged(Partial('moments', (first, second)))})"

    def squares(term: Term) -> str:
        # DuckDB raises on an infinite variance; so does this, and the user's own text gets to say so.
        total = f"{moments(term, term)}.xy"
        return f"CASE WHEN NOT isfinite({total}) THEN error('variance is out of range') ELSE abs({total}) END"

    pieces: dict[str, Callable[[], str]] = {
        "n": lambda: f"{moments(x, y)}.n",
        "x": lambda: f"{moments(x, y)}.x",
        "y": lambda: f"{moments(x, y)}.y",
        "xy": lambda: f"{moments(x, y)}.xy",
        "xx": lambda: squares(x),
        "yy": lambda: squares(y),
    }
    formula = (_ONE_VARIABLE | _TWO_VARIABLES)[aggregate.function]
    return f"({formula.format_map({name: piece() for name, piece in pieces.items() if f'{{{name}}}' in formula})})"


@_recipe("median")
@_recipe("quantile", "quantile_disc", "quantile_cont", arity=2)
def _quantile(aggregate: Call, summary: Summary) -> str:
    argument, *given = aggregate.arguments
    if given and not is_constant(given[0]):
        raise Refusal(f"the fraction of {aggregate} is not a constant")
    wanted = summary.binder.value(given[0].sql) if given else Decimal("0.5")
    fractions = wanted if isinstance(wanted, list) else [wanted]
    if not fractions or not all(isinstance(q, int | float | Decimal) and 0 <= q <= 1 for q in fractions):
        raise Refusal(f"the fractions of {aggregate} are not all between 0 and 1")
    result = summary.binder.type_of(aggregate)
    function = "quantile_disc" if aggregate.function == "quantile" else aggregate.function
    answers = ", ".join(_quantile_of(function, q, rounds=result.startswith("DOUBLE")) for q in fractions)
    body = f"CASE WHEN total > 0 THEN {f'[{answers}]' if isinstance(wanted, list) else answers} END"
    total = "CAST(list_sum(list_transform(counts, lambda e: (e).n)) AS BIGINT)"
    counts = f"list_sort({_value_counts(argument, summary)}, 'ASC')"
    return f"CAST({_let('counts', counts, _let('total', total, body))} AS {result})"


def _quantile_of(function: str, fraction: float | Decimal, rounds: bool) -> str:
    """One quantile of `counts`, which is sorted and adds up to `total`."""
    q = f"{fraction!r}::DOUBLE" if isinstance(fraction, float) else f"{Decimal(fraction):f}"
    if function == "quantile_disc":
        return _value_at(f"greatest(total - floor(total - total * {q}), 1) - 1")
    # DuckDB interpolates, so that its rounding holds: on a list of the two neighbours, of a length that puts the
    # fraction equally far between them. The shortest such length does unless a rounding error could show.
    period = Fraction(str(fraction)).denominator
    is_safe = "true" if rounds or period & (period - 1) == 0 else "low = high"
    length = f"CASE WHEN {is_safe} THEN (total - 1) % {min(period, 2**62)} + 1 ELSE total END"
    lows = f"CAST(floor((size - 1) * {q}::DOUBLE) AS BIGINT) + 1"
    neighbours = f"list_concat(repeat([low], {lows}), repeat([high], size - ({lows})))"
    fraction_argument = "" if function == "median" else f", {q}"
    body = _let("size", length, f"list_aggregate({neighbours}, '{function}'{fraction_argument})")
    low, high = (_value_at(f"{way}((total - 1) * {q}::DOUBLE)") for way in ("floor", "ceil"))
    return _let("low", low, _let("high", high, body))


def _value_at(rank: str) -> str:
    step = f"CASE WHEN (so_far).n > {rank} THEN so_far ELSE struct_pack(v := (e).v, n := (so_far).n + (e).n) END"
    return f"list_reduce(counts, lambda so_far, e: {step}).v"


def _let(name: str, value: str, body: str) -> str:
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def _value_counts(argument: Term, summary: Summary) -> str:
    kind = summary.binder.type_of(argument)
    if summary.binder.is_loose(argument) and kind not in ("FLOAT", "DOUBLE"):
        raise Refusal(f"values of {argument} can be equal and yet differ, so they can't be counted one by one")
    return f"nullif({summary.merged(Partial('values', (argument,)))}, [])"


def _distinct_values(argument: Term, summary: Summary) -> str:
    return f"list_distinct(list_transform({_value_counts(argument, summary)}, lambda e: (e).v))"


def _number_type(argument: Term, summary: Summary) -> str:
    kind = summary.binder.type_of(argument)
    if not _NUMBER.fullmatch(kind):
        raise Refusal(f"{argument} is of type {kind}, and only plain numbers are added up from groups")
    return kind


def _where_known(term: Term, other: Term) -> Term:
    subject = exp.Paren(this=other.node.copy()) if is_operator(other.node) else other.node.copy()
    known = exp.Is(this=subject, expression=exp.Null(), negate=True)
    return term.only_if(Term.of(known))
