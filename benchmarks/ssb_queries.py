"""The Star Schema Benchmark's 13 queries, with its own constants or fresh ones, and CUBE and ROLLUP variants."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.ssb_domains import NATIONS, REGIONS
from rolap.quoting import literal

Constants = dict[str, int | str]


def standard() -> dict[str, str]:
    """Q1.1 to Q4.3 as the specification writes them."""
    return {name: query.fill(query.constants) for name, query in _QUERIES.items()}


def fresh(rng: random.Random) -> dict[str, str]:
    """The same 13 shapes, with other constants that select about as many rows.

    None equals its standard query, but two calls may agree: Q3.1 has only 50 forms.
    """
    return {name: query.fill(query.other_constants(rng)) for name, query in _QUERIES.items()}


def variants() -> dict[str, str]:
    """Queries of the second to fourth flights with subtotals, and a cube over every row."""
    return {name: _tidy(sql) for name, sql in _VARIANTS.items()}


@dataclass(frozen=True)
class _Query:
    template: str
    constants: Constants
    draw: Callable[[random.Random], Constants]

    def fill(self, constants: Constants) -> str:
        values = {name: literal(value) if isinstance(value, str) else value for name, value in constants.items()}
        return _tidy(self.template.format_map(values))

    def other_constants(self, rng: random.Random) -> Constants:
        while True:
            drawn = self.draw(rng)
            if any(drawn[name] != value for name, value in self.constants.items()):
                return drawn


def _tidy(sql: str) -> str:
    return "\n".join(line.strip() for line in sql.splitlines() if line.strip())


# One function a flight draws every constant that any of its queries needs. Orders stop in August 1998, so a
# single year, month or week comes from the six whole years.

_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]


def _draw_flight_1(rng: random.Random) -> Constants:
    year, discount, quantity = rng.randint(1992, 1997), rng.randint(0, 8), rng.randint(1, 41)
    return {
        "year": year,
        "month": year * 100 + rng.randint(1, 12),
        "week": rng.randint(2, 52),
        "discount_from": discount,
        "discount_to": discount + 2,
        "quantity_below": rng.randint(23, 27),
        "quantity_from": quantity,
        "quantity_to": quantity + 9,
    }


def _draw_flight_2(rng: random.Random) -> Constants:
    category = _draw_category(rng)
    # Brands compare as text, so a range holds exactly eight only within one decade: 'MFGR#222' follows 'MFGR#2219'.
    first = 10 * rng.randint(1, 3) + rng.randint(0, 2)
    return {
        "category": category,
        "brand": f"{category}{rng.randint(1, 40)}",
        "brand_from": f"{category}{first}",
        "brand_to": f"{category}{first + 7}",
        "s_region": rng.choice(REGIONS),
    }


def _draw_flight_3(rng: random.Random) -> Constants:
    year, nation = rng.randint(1992, 1993), rng.choice(NATIONS)
    city, other_city = (f"{nation:9.9}{digit}" for digit in sorted(rng.sample(range(10), 2)))
    return {
        "c_region": rng.choice(REGIONS),
        "s_region": rng.choice(REGIONS),
        "c_nation": rng.choice(NATIONS),
        "s_nation": rng.choice(NATIONS),
        "city": city,
        "other_city": other_city,
        "year_from": year,
        "year_to": year + 5,
        "month": f"{rng.choice(_MONTHS)}{rng.randint(1992, 1997)}",
    }


def _draw_flight_4(rng: random.Random) -> Constants:
    year = rng.randint(1992, 1997)
    mfgr, other_mfgr = (f"MFGR#{digit}" for digit in sorted(rng.sample(range(1, 6), 2)))
    return {
        "c_region": rng.choice(REGIONS),
        "s_region": rng.choice(REGIONS),
        "s_nation": rng.choice(NATIONS),
        "mfgr": mfgr,
        "other_mfgr": other_mfgr,
        "category": _draw_category(rng),
        "year": year,
        "next_year": year + 1,
    }


def _draw_category(rng: random.Random) -> str:
    return f"MFGR#{rng.randint(1, 5)}{rng.randint(1, 5)}"


def _flight_1(where: str, **constants: int | str) -> _Query:
    """What would revenue gain without a band of discounts?"""
    template = f"""
        SELECT sum(lo_extendedprice * lo_discount) AS revenue
        FROM lineorder, date
        WHERE lo_orderdate = d_datekey
        AND lo_discount BETWEEN {{discount_from}} AND {{discount_to}}
        AND {where}
    """
    return _Query(template, constants, _draw_flight_1)


def _flight_2(where: str, **constants: int | str) -> _Query:
    """Revenue by year and brand, from one region's suppliers."""
    template = f"""
        SELECT sum(lo_revenue), d_year, p_brand1
        FROM lineorder, date, part, supplier
        WHERE lo_orderdate = d_datekey AND lo_partkey = p_partkey AND lo_suppkey = s_suppkey
        AND {where} AND s_region = {{s_region}}
        GROUP BY d_year, p_brand1
        ORDER BY d_year, p_brand1
    """
    return _Query(template, constants, _draw_flight_2)


def _flight_3(by: str, where: str, **constants: int | str) -> _Query:
    """Revenue between places."""
    template = f"""
        SELECT {by}, sum(lo_revenue) AS revenue
        FROM customer, lineorder, supplier, date
        WHERE lo_custkey = c_custkey AND lo_suppkey = s_suppkey AND lo_orderdate = d_datekey
        AND {where}
        GROUP BY {by}
        ORDER BY d_year ASC, revenue DESC
    """
    return _Query(template, constants, _draw_flight_3)


def _flight_4(by: str, where: str, **constants: int | str) -> _Query:
    """Profit from one region's customers, in more and more detail."""
    template = f"""
        SELECT {by}, sum(lo_revenue - lo_supplycost) AS profit
        FROM date, customer, supplier, part, lineorder
        WHERE lo_custkey = c_custkey AND lo_suppkey = s_suppkey AND lo_partkey = p_partkey AND lo_orderdate = d_datekey
        AND c_region = {{c_region}} AND {where}
        GROUP BY {by}
        ORDER BY {by}
    """
    return _Query(template, constants, _draw_flight_4)


_QUANTITIES = "lo_quantity BETWEEN {quantity_from} AND {quantity_to}"
_SIX_YEARS = "d_year >= {year_from} AND d_year <= {year_to}"
_TWO_YEARS = "(d_year = {year} OR d_year = {next_year})"
_TWO_CITIES = "(c_city = {city} OR c_city = {other_city}) AND (s_city = {city} OR s_city = {other_city})"
_TWO_MAKERS = "(p_mfgr = {mfgr} OR p_mfgr = {other_mfgr})"

# fmt: off
_QUERIES = {
    "Q1.1": _flight_1(
        "d_year = {year} AND lo_quantity < {quantity_below}",
        year=1993, discount_from=1, discount_to=3, quantity_below=25,
    ),
    "Q1.2": _flight_1(
        "d_yearmonthnum = {month} AND " + _QUANTITIES,
        month=199401, discount_from=4, discount_to=6, quantity_from=26, quantity_to=35,
    ),
    "Q1.3": _flight_1(
        "d_weeknuminyear = {week} AND d_year = {year} AND " + _QUANTITIES,
        week=6, year=1994, discount_from=5, discount_to=7, quantity_from=26, quantity_to=35,
    ),
    "Q2.1": _flight_2(
        "p_category = {category}",
        category="MFGR#12", s_region="AMERICA",
    ),
    "Q2.2": _flight_2(
        "p_brand1 BETWEEN {brand_from} AND {brand_to}",
        brand_from="MFGR#2221", brand_to="MFGR#2228", s_region="ASIA",
    ),
    "Q2.3": _flight_2(
        "p_brand1 = {brand}",
        brand="MFGR#2221", s_region="EUROPE",
    ),
    "Q3.1": _flight_3(
        "c_nation, s_nation, d_year",
        "c_region = {c_region} AND s_region = {s_region} AND " + _SIX_YEARS,
        c_region="ASIA", s_region="ASIA", year_from=1992, year_to=1997,
    ),
    "Q3.2": _flight_3(
        "c_city, s_city, d_year",
        "c_nation = {c_nation} AND s_nation = {s_nation} AND " + _SIX_YEARS,
        c_nation="UNITED STATES", s_nation="UNITED STATES", year_from=1992, year_to=1997,
    ),
    "Q3.3": _flight_3(
        "c_city, s_city, d_year",
        _TWO_CITIES + " AND " + _SIX_YEARS,
        city="UNITED KI1", other_city="UNITED KI5", year_from=1992, year_to=1997,
    ),
    "Q3.4": _flight_3(
        "c_city, s_city, d_year",
        _TWO_CITIES + " AND d_yearmonth = {month}",
        city="UNITED KI1", other_city="UNITED KI5", month="Dec1997",
    ),
    "Q4.1": _flight_4(
        "d_year, c_nation",
        "s_region = {s_region} AND " + _TWO_MAKERS,
        c_region="AMERICA", s_region="AMERICA", mfgr="MFGR#1", other_mfgr="MFGR#2",
    ),
    "Q4.2": _flight_4(
        "d_year, s_nation, p_category",
        "s_region = {s_region} AND " + _TWO_YEARS + " AND " + _TWO_MAKERS,
        c_region="AMERICA", s_region="AMERICA", year=1997, next_year=1998, mfgr="MFGR#1", other_mfgr="MFGR#2",
    ),
    "Q4.3": _flight_4(
        "d_year, s_city, p_brand1",
        "s_nation = {s_nation} AND " + _TWO_YEARS + " AND p_category = {category}",
        c_region="AMERICA", s_nation="UNITED STATES", year=1997, next_year=1998, category="MFGR#14",
    ),
}
# fmt: on

_VARIANTS = {
    "Q2.1 rollup": """
        SELECT d_year, p_brand1, sum(lo_revenue) AS revenue
        FROM lineorder, date, part, supplier
        WHERE lo_orderdate = d_datekey AND lo_partkey = p_partkey AND lo_suppkey = s_suppkey
        AND p_category = 'MFGR#12' AND s_region = 'AMERICA'
        GROUP BY ROLLUP (d_year, p_brand1)
        ORDER BY d_year, p_brand1
    """,
    "Q3.1 cube": """
        SELECT c_nation, s_nation, d_year, sum(lo_revenue) AS revenue
        FROM customer, lineorder, supplier, date
        WHERE lo_custkey = c_custkey AND lo_suppkey = s_suppkey AND lo_orderdate = d_datekey
        AND c_region = 'ASIA' AND s_region = 'ASIA' AND d_year >= 1992 AND d_year <= 1997
        GROUP BY CUBE (c_nation, s_nation, d_year)
        ORDER BY c_nation, s_nation, d_year
    """,
    "Q4.2 rollup": """
        SELECT d_year, s_nation, p_category, grouping(d_year, s_nation, p_category) AS level,
        sum(lo_revenue - lo_supplycost) AS profit
        FROM date, customer, supplier, part, lineorder
        WHERE lo_custkey = c_custkey AND lo_suppkey = s_suppkey AND lo_partkey = p_partkey AND lo_orderdate = d_datekey
        AND c_region = 'AMERICA' AND s_region = 'AMERICA' AND d_year IN (1997, 1998) AND p_mfgr IN ('MFGR#1', 'MFGR#2')
        GROUP BY ROLLUP (d_year, s_nation, p_category)
        ORDER BY d_year, s_nation, p_category
    """,
    "Full cube": """
        SELECT d_year, c_region, s_region, p_mfgr, sum(lo_revenue) AS revenue, count(*) AS lines
        FROM date, customer, supplier, part, lineorder
        WHERE lo_custkey = c_custkey AND lo_suppkey = s_suppkey AND lo_partkey = p_partkey AND lo_orderdate = d_datekey
        GROUP BY CUBE (d_year, c_region, s_region, p_mfgr)
        ORDER BY d_year, c_region, s_region, p_mfgr
    """,
}
