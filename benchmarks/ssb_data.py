"""Star Schema Benchmark data (O'Neil, O'Neil and Chen, 2009) at any scale.

    python -m benchmarks.ssb_data ssb.duckdb --scale 10

Columns, cardinalities, domains and formulas are the benchmark's, with money in whole cents as its dbgen writes it.
The rows are not dbgen's: every random choice is a hash of the row's number, so DuckDB makes them all by itself, and
the same ones each time. Orders are stored by key, which leaves their dates in no order.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import click
import duckdb

from benchmarks.ssb_domains import COLORS, CONTAINERS, NATIONS, PRIORITIES, REGION_OF, SEGMENTS, SHIP_MODES, TYPES
from rolap.quoting import literal


@dataclass(frozen=True)
class Sizes:
    """How many there are of everything that grows with the scale factor."""

    orders: int
    customers: int
    suppliers: int
    parts: int

    @classmethod
    def at(cls, scale: float) -> "Sizes":
        if not 0 < scale < math.inf:
            raise ValueError(f"the scale factor must be a positive number, not {scale}")
        # The specification's logarithm has no meaning below 1, where parts shrink like everything else.
        part_scale = math.floor(1 + math.log2(scale)) if scale >= 1 else scale
        return cls(
            orders=max(1, round(1_500_000 * scale)),
            customers=max(1, round(30_000 * scale)),
            suppliers=max(1, round(2_000 * scale)),
            parts=max(1, round(200_000 * part_scale)),
        )


def generate(path: str | Path, scale: float) -> None:
    """Write the five tables to a new DuckDB file. Scale 1 has about six million rows in lineorder."""
    sizes = Sizes.at(scale)
    if Path(path).exists():
        raise FileExistsError(f"{path} already exists")
    tables = {
        "date": _DATE,
        "customer": _customer(sizes),
        "supplier": _supplier(sizes),
        "part": _part(sizes),
        "lineorder": _lineorder(sizes),
    }
    try:
        with duckdb.connect(str(path)) as con:
            for macro in _MACROS:
                con.execute(f"CREATE TEMP MACRO {macro}")
            for name, query in tables.items():
                con.execute(f"CREATE TABLE {name} AS {query}")
    except BaseException:
        # Half a data set must not pass for a whole one on the next run.
        Path(path).unlink(missing_ok=True)
        Path(f"{path}.wal").unlink(missing_ok=True)
        raise


_MACROS = [
    # Hashed twice, because hash(n, 'a') and hash(n, 'b') differ by a constant XOR, which would tie columns together.
    "uniform(n, stream, low, high) AS (low + (hash(hash(n, stream)) >> 1)::BIGINT % (high - low + 1))::INTEGER",
    "pick(n, stream, choices) AS choices[uniform(n, stream, 1, len(choices))]",
    "datekey(d) AS (year(d) * 10000 + month(d) * 100 + day(d))::INTEGER",
    "retail_price(part) AS 90000 + part // 10 % 20001 + 100 * (part % 1000)",
]

_DATE = """
    SELECT
        datekey(d) AS d_datekey,
        strftime(d, '%B %-d, %Y') AS d_date,
        dayname(d) AS d_dayofweek,
        monthname(d) AS d_month,
        year(d)::INTEGER AS d_year,
        datekey(d) // 100 AS d_yearmonthnum,
        strftime(d, '%b%Y') AS d_yearmonth,
        (dayofweek(d) + 1)::INTEGER AS d_daynuminweek,
        day(d)::INTEGER AS d_daynuminmonth,
        dayofyear(d)::INTEGER AS d_daynuminyear,
        month(d)::INTEGER AS d_monthnuminyear,
        (dayofyear(d) // 7 + 1)::INTEGER AS d_weeknuminyear,
        CASE
            WHEN month(d) <= 3 THEN 'Winter'
            WHEN month(d) = 4 THEN 'Spring'
            WHEN month(d) <= 8 THEN 'Summer'
            WHEN month(d) <= 10 THEN 'Fall'
            ELSE 'Christmas'
        END AS d_sellingseason,
        (dayofweek(d) = 6)::INTEGER AS d_lastdayinweekfl,
        (d = last_day(d))::INTEGER AS d_lastdayinmonthfl,
        (datekey(d) % 10000 IN (101, 220, 420, 520, 720, 820, 920, 1020, 1120, 1224))::INTEGER AS d_holidayfl,
        (isodow(d) <= 5)::INTEGER AS d_weekdayfl
    FROM generate_series(DATE '1992-01-01', DATE '1998-12-31', INTERVAL 1 DAY) AS days(d)
"""


def _customer(sizes: Sizes) -> str:
    return f"""
        SELECT n::INTEGER AS c_custkey, {_contact("c", "Customer")},
            pick(n, 'segment', {_list(SEGMENTS)}) AS c_mktsegment
        FROM generate_series(1, {sizes.customers}) AS numbers(n)
    """


def _supplier(sizes: Sizes) -> str:
    return f"""
        SELECT n::INTEGER AS s_suppkey, {_contact("s", "Supplier")}
        FROM generate_series(1, {sizes.suppliers}) AS numbers(n)
    """


def _contact(prefix: str, title: str) -> str:
    """The columns that customers and suppliers share."""

    def uniform(stream: str, low: int, high: int) -> str:
        return f"uniform(n, '{title} {stream}', {low}, {high})"

    number = uniform("nation", 1, len(NATIONS))
    nation = f"{_list(NATIONS)}[{number}]"
    phone = [f"9 + {number}", uniform("area", 100, 999), uniform("exchange", 100, 999), uniform("line", 1000, 9999)]
    return f"""
        printf('{title}#%09d', n) AS {prefix}_name,
        left(to_base64(unhex(sha256('{title}' || n))), {uniform("address", 10, 25)}) AS {prefix}_address,
        rpad({nation}, 9, ' ') || {uniform("city", 0, 9)} AS {prefix}_city,
        {nation} AS {prefix}_nation,
        {_list(REGION_OF.values())}[{number}] AS {prefix}_region,
        concat_ws('-', {", ".join(phone)}) AS {prefix}_phone
    """


def _part(sizes: Sizes) -> str:
    colors = _list(COLORS)
    return f"""
        SELECT
            n::INTEGER AS p_partkey,
            {colors}[first] || ' ' || {colors}[second] AS p_name,
            'MFGR#' || uniform(n, 'manufacturer', 1, 5) AS p_mfgr,
            p_mfgr || uniform(n, 'category', 1, 5) AS p_category,
            p_category || uniform(n, 'brand', 1, 40) AS p_brand1,
            pick(n, 'color', {colors}) AS p_color,
            pick(n, 'type', {_list(TYPES)}) AS p_type,
            uniform(n, 'size', 1, 50) AS p_size,
            pick(n, 'container', {_list(CONTAINERS)}) AS p_container
        FROM (
            SELECT
                n,
                uniform(n, 'first word', 1, {len(COLORS)}) AS first,
                (first + uniform(n, 'second word', 0, {len(COLORS) - 2})) % {len(COLORS)} + 1 AS second  -- any other
            FROM generate_series(1, {sizes.parts}) AS numbers(n)
        )
    """


def _lineorder(sizes: Sizes) -> str:
    # An order holds its lines in a list until its total is known, so nothing is grouped, joined or sorted.
    return f"""
        WITH orders AS (
            SELECT
                -- As in TPC-H: 8 of every 32 order keys are used, every third customer never orders,
                -- and the last order is 151 days before the calendar ends.
                (n // 8 * 32 + n % 8)::INTEGER AS orderkey,
                uniform(n, 'customer', 0, {sizes.customers - sizes.customers // 3 - 1}) * 3 // 2 + 1 AS custkey,
                DATE '1992-01-01' + uniform(n, 'date', 0, 2405) AS ordered,
                pick(n, 'priority', {_list(PRIORITIES)}) AS priority,
                [
                    {{
                        id: id,
                        partkey: uniform(id, 'part', 1, {sizes.parts}),
                        quantity: uniform(id, 'quantity', 1, 50),
                        discount: uniform(id, 'discount', 0, 10),
                        tax: uniform(id, 'tax', 0, 8)
                    }}
                    FOR id IN generate_series(8 * n + 1, 8 * n + uniform(n, 'lines', 1, 7))
                ] AS lines
            FROM generate_series(1, {sizes.orders}) AS numbers(n)
        ),
        lines AS (
            SELECT
                * EXCLUDE (lines),
                datekey(ordered) AS orderdate,
                list_sum([
                    retail_price(l.partkey) * l.quantity * (100 - l.discount) // 100 * (100 + l.tax) // 100
                    FOR l IN lines
                ])::INTEGER AS total,
                unnest(lines, recursive := true)
            FROM orders
        )
        SELECT
            orderkey AS lo_orderkey,
            (id % 8)::INTEGER AS lo_linenumber,
            custkey AS lo_custkey,
            partkey AS lo_partkey,
            uniform(id, 'supplier', 1, {sizes.suppliers}) AS lo_suppkey,
            orderdate AS lo_orderdate,
            priority AS lo_orderpriority,
            '0' AS lo_shippriority,
            quantity AS lo_quantity,
            retail_price(partkey) * quantity AS lo_extendedprice,
            total AS lo_ordtotalprice,
            discount AS lo_discount,
            lo_extendedprice * (100 - discount) // 100 AS lo_revenue,
            6 * retail_price(partkey) // 10 AS lo_supplycost,
            tax AS lo_tax,
            datekey(ordered + uniform(id, 'commit', 30, 90)) AS lo_commitdate,
            pick(id, 'ship mode', {_list(SHIP_MODES)}) AS lo_shipmode
        FROM lines
    """


def _list(words: Iterable[str]) -> str:
    return "[" + ", ".join(map(literal, words)) + "]"


@click.command()
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--scale", default=1.0, show_default=True, help="Scale factor: 1 is about six million rows.")
def main(path: Path, scale: float) -> None:
    """Write Star Schema Benchmark data to a new DuckDB file at PATH."""
    try:
        generate(path, scale)
    except (ValueError, OSError, duckdb.IOException) as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
