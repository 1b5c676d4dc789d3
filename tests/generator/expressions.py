"""Random grouping keys and aggregate calls."""

import re
from datetime import date, datetime
from random import Random

from tests.generator.stars import DAYS, FACT, MOMENTS, Star
from tests.generator.terms import Kind, Term, chance

_UNITS = ("hour", "day", "week", "month", "quarter", "year")
_BUCKETS = tuple(dict.fromkeys(datetime(day.year, day.month, 1) for day in DAYS))
_PARTS = {
    "year": (2023, 2024, 2025),
    "quarter": (1, 2, 4),
    "month": (1, 2, 12),
    "day": (1, 2, 31),
    "week": (1, 5, 52),
    "isoyear": (2024, 2025),
    "dayofweek": (0, 1, 3),
    "hour": (0, 12, 23),
}
_SMALL = (-1, 0, 1, 2, 3, 10)
_MOMENTS_OF_ONE = ("stddev", "stddev_samp", "stddev_pop", "variance", "var_samp", "var_pop")
_MOMENTS_OF_TWO = ("covar_pop", "covar_samp", "corr")
_REGRESSIONS = ("slope", "intercept", "r2", "avgx", "avgy", "sxx", "syy", "sxy")


def attributes(star: Star, role: str) -> list[Term]:
    """The columns of a role that are worth grouping or filtering by."""
    measures = ("line", "amount", "big", "weight", "reading")
    return [column.term(role) for column in star.columns(role) if column.name not in measures]


def any_attribute(rng: Random, star: Star) -> Term:
    return rng.choice(attributes(star, FACT if chance(rng, 0.45) else rng.choice(list(star.joins))))


def truncation(rng: Random, time: Term, finest: str = "hour") -> Term:
    unit = rng.choice(_UNITS[_UNITS.index(finest) :])
    if unit == "day" and time.kind is Kind.TIMESTAMP and chance(rng, 0.5):
        return Term(f"CAST({time.sql} AS DATE)", Kind.DATE, DAYS, (time, unit))
    return Term(f"date_trunc('{unit}', {time.sql})", Kind.TIMESTAMP, _BUCKETS, (time, unit))


def function_of(rng: Random, term: Term) -> Term:
    """An expression over a key. Some only look as if the key's groups could answer them."""
    if term.truncates:
        return _function_of_time(rng, *term.truncates)
    if term.kind in (Kind.DATE, Kind.TIMESTAMP):
        return _function_of_time(rng, term, "hour")

    x = term.sql
    options = [Term(f"({x} IS NULL)", Kind.BOOLEAN, (True, False))]
    match term.kind:
        case Kind.INTEGER | Kind.HUGE:
            options += [
                Term(f"({x} % 2)", Kind.INTEGER, _SMALL),
                Term(f"({x} // 2)", term.kind, _SMALL),
                Term(f"({x} / 2)", Kind.DOUBLE, (0.5, 1.0)),
                Term(f"coalesce({x}, -1)", term.kind, _SMALL),
                Term(f"CASE WHEN {x} > 1 THEN 'many' ELSE 'few' END", Kind.TEXT, ("many", "few")),
            ]
        case Kind.DECIMAL:
            options += [Term(f"round({x})", Kind.DECIMAL, _SMALL), Term(f"({x} * 2)", Kind.DECIMAL, _SMALL)]
        case Kind.TEXT:
            options += [
                Term(f"upper({x})", Kind.TEXT, tuple(value.upper() for value in term.values)),
                Term(f"coalesce({x}, 'unknown')", Kind.TEXT, ("unknown", *term.values)),
                Term(f"({x} || '!')", Kind.TEXT, tuple(f"{value}!" for value in term.values)),
                Term(f"length({x})", Kind.INTEGER, (0, 4, 5)),
                Term(f"TRY_CAST({x} AS INTEGER)", Kind.INTEGER, _SMALL),
            ]
        case Kind.NOCASE:  # these tell apart what the collation groups together
            options += [Term(f"ascii({x})", Kind.INTEGER, (82, 98, 114)), Term(f"hex({x})", Kind.OTHER)]
        case Kind.DOUBLE:  # and these tell 0.0 from -0.0
            options += [Term(f"signbit({x})", Kind.BOOLEAN, (True, False)), Term(f"({x})::VARCHAR", Kind.OTHER)]
    return rng.choice(options)


def _function_of_time(rng: Random, time: Term, grain: str) -> Term:
    """Mostly something coarser than the grain, which for a week need not be made of whole weeks."""
    if chance(rng, 0.5):
        return truncation(rng, time, finest=grain if chance(rng, 0.85) else "hour")
    if chance(rng, 0.15):
        return rng.choice(
            [
                Term(f"strftime({time.sql}, '%Y-%m')", Kind.TEXT, ("2024-01", "2025-01")),
                Term(f"date_add({time.sql}, INTERVAL 3 DAY)", Kind.TIMESTAMP, MOMENTS),
                Term(f"date_diff('month', {time.sql}, DATE '2025-06-15')", Kind.INTEGER, (5, 17)),
                Term(f"last_day({time.sql})", Kind.DATE, (date(2024, 1, 31), date(2024, 2, 29))),
            ]
        )
    part = rng.choice(list(_PARTS)[:3] if chance(rng, 0.7) else list(_PARTS))
    spelling = rng.choice(("{part}({x})", "extract({part} FROM {x})", "date_part('{part}', {x})"))
    return Term(spelling.format(part=part, x=time.sql), Kind.INTEGER, _PARTS[part])


def measure_family(rng: Random, star: Star) -> list[Term]:
    """An aggregate call for a view to store, followed by others that the same partials might answer."""
    return rng.choice(_FAMILIES)(rng, star)


def measure_over_key(rng: Random, key: Term) -> Term:
    """An aggregate of a key, which needs nothing stored but the number of rows in each group."""
    x = key.sql
    options = [_count(f"count({x})"), _count(f"count(DISTINCT {x})")]
    if key.kind is not Kind.NOCASE:
        options += [Term(f"{function}({x})", key.kind, key.values) for function in ("min", "max")]
    if key.is_exact_number:
        options += [Term(f"sum({x})", key.kind, _SMALL), Term(f"sum(DISTINCT {x})", key.kind, _SMALL)]
        options += [_rounded(f"avg({x})")]
    if key.kind is Kind.DECIMAL:
        options += [Term(f"median({x})", Kind.DECIMAL, _SMALL), _rounded(f"stddev_pop({x})")]
    if key.kind is Kind.BOOLEAN:
        options += [_count(f"count_if({x})"), Term(f"bool_or({x})", Kind.BOOLEAN, (True, False))]
    return rng.choice(options)


def arithmetic(rng: Random, measure: Term) -> Term:
    """An expression over an aggregate call."""
    if not measure.is_exact_number:
        return measure
    return rng.choice(
        [
            Term(f"coalesce({measure.sql}, 0)", measure.kind, measure.values),
            Term(f"({measure.sql} - count(*))", measure.kind, measure.values),
            Term(f"CASE WHEN count(*) > 2 THEN {measure.sql} END", measure.kind, measure.values),
            _rounded(f"({measure.sql} / nullif(count(*), 0))"),
        ]
    )


def summand(measure: Term) -> str | None:
    """What a plain sum adds up."""
    match = re.fullmatch(r"sum\((@[^()]*)\)", measure.sql)
    return match and match[1]


def _count(sql: str) -> Term:
    return Term(sql, Kind.INTEGER, (0, 1, 2, 3, 5))


def _rounded(sql: str) -> Term:
    return Term(sql, Kind.ROUNDED)


COUNT = _count("count(*)")


def _sums(rng: Random, star: Star) -> list[Term]:
    products = [
        Term("@fact.qty * @fact.amount", Kind.DECIMAL),
        Term("@fact.qty * @item.price", Kind.DECIMAL),
        Term("coalesce(@fact.qty, 1)", Kind.INTEGER),
        Term("@fact.qty / 2", Kind.DOUBLE),
        Term("CASE WHEN @fact.gift THEN 0 ELSE @fact.amount END", Kind.DECIMAL),
    ]
    x = rng.choice(products) if chance(rng, 0.25) else star.term(rng.choice(("qty", "amount", "big", "weight")))
    total = Term(f"sum({x.sql})", Kind.ROUNDED if x.kind is Kind.DOUBLE else x.kind, _SMALL)
    return [*rng.sample([total, _rounded(f"avg({x.sql})")], 2), total, _count(f"count({x.sql})")]


def _filtered_sums(rng: Random, star: Star) -> list[Term]:
    condition = rng.choice(("@fact.gift", "@fact.qty > 1", "@store.region = 'coast'"))
    return [Term(f"{call}(@fact.amount) FILTER (WHERE {condition})", Kind.DECIMAL, _SMALL) for call in ("sum", "count")]


def _extremes(rng: Random, star: Star) -> list[Term]:
    x = star.term(rng.choice(("qty", "amount", "big", "weight", "sold_on", "sold_at", "channel", "colour")))
    return [Term(f"{rng.choice(('min', 'max'))}({x.sql})", x.kind, x.values)]


def _distincts(rng: Random, star: Star) -> list[Term]:
    if chance(rng, 0.15):
        return [_count("count(DISTINCT (@fact.buyer, @fact.channel))")]
    x = star.term(rng.choice(("buyer", "buyer", "qty", "amount", "big", "sold_on", "colour", "tilt")))
    family = [_count(f"count(DISTINCT {x.sql})")]
    if x.is_exact_number:
        family += [Term(f"sum(DISTINCT {x.sql})", x.kind, _SMALL), _rounded(f"avg(DISTINCT {x.sql})")]
    return rng.sample(family, len(family))


def _quantiles(rng: Random, star: Star) -> list[Term]:
    x = star.term(rng.choice(("qty", "amount", "weight", "sold_on")))
    fraction = rng.choice((0, 0.1, 0.25, 0.5, 0.9, 1))
    family = [
        _rounded(f"median({x.sql})"),
        _rounded(f"quantile_cont({x.sql}, {fraction})"),
        _rounded(f"quantile_cont({x.sql}, [0.25, 0.75])"),
        Term(f"quantile_disc({x.sql}, {fraction})", x.kind, x.values),
    ]
    within_group = f"percentile_disc({fraction}) WITHIN GROUP (ORDER BY {x.sql}{rng.choice(('', ' DESC'))})"
    return [*rng.sample(family, len(family)), Term(within_group, x.kind, x.values)]


def _spreads(rng: Random, star: Star) -> list[Term]:
    x = rng.choice(("qty", "amount", "weight", "reading"))
    return [_rounded(f"{function}(@fact.{x})") for function in rng.sample(_MOMENTS_OF_ONE, 3)]


def _correlations(rng: Random, star: Star) -> list[Term]:
    pair = rng.choice(("@fact.weight, @fact.qty", "@fact.qty, @fact.weight", "@fact.reading, @fact.qty"))
    functions = [*_MOMENTS_OF_TWO, *(f"regr_{name}" for name in _REGRESSIONS)]
    return [*(_rounded(f"{function}({pair})") for function in rng.sample(functions, 4)), _count(f"regr_count({pair})")]


def _truths(rng: Random, star: Star) -> list[Term]:
    x = rng.choice(("@fact.gift", "@fact.qty > 1"))
    return [rng.choice([_count(f"count_if({x})"), *(Term(f"bool_{op}({x})", Kind.BOOLEAN) for op in ("and", "or"))])]


def _arguments(rng: Random, star: Star) -> list[Term]:
    x = star.term(rng.choice(("qty", "amount", "channel", "sold_on")))
    function = rng.choice(("arg_min", "arg_max", "min_by", "max_by"))
    return [Term(f"{function}({x.sql}, @fact.line)", x.kind, x.values)]


_FAMILIES = [
    *[_sums] * 5,
    *[_extremes, _distincts] * 2,
    *[_filtered_sums, _quantiles, _spreads, _correlations, _truths, _arguments],
]
