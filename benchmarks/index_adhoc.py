"""Queries that nobody foresaw, over the Star Schema Benchmark's tables; and a skewed copy of those."""

import shutil
from pathlib import Path
from random import Random

import duckdb

from rolap.quoting import literal

_JOINS = {
    "c": ("customer", "lo_custkey", "c_custkey"),
    "s": ("supplier", "lo_suppkey", "s_suppkey"),
    "p": ("part", "lo_partkey", "p_partkey"),
    "d": ("date", "lo_orderdate", "d_datekey"),
}
# Many are in no hierarchy, so the index's order knows nothing of them.
_GROUPS = [
    *("c_region", "c_nation", "c_mktsegment", "s_region", "s_nation", "s_city"),
    *("p_mfgr", "p_category", "p_color", "p_size", "p_container"),
    *("d_year", "d_month", "d_yearmonthnum", "d_dayofweek"),
    *("lo_shipmode", "lo_orderpriority", "lo_discount", "lo_quantity", "lo_tax"),
]
_FILTERS = [*_GROUPS, "c_city", "p_brand1", "p_type", "d_weeknuminyear", "lo_revenue", "lo_orderkey", "lo_custkey"]
_MEASURES = {
    "sum(lo_revenue)": 6,
    "count(*)": 4,
    "sum(lo_revenue - lo_supplycost)": 3,
    "avg(lo_quantity)": 3,
    "sum(lo_extendedprice * lo_discount)": 2,
    "min(lo_extendedprice)": 1,
    "max(lo_ordtotalprice)": 1,
    "count(DISTINCT lo_suppkey)": 1,
    "stddev(lo_revenue)": 1,
    "sum(lo_revenue / lo_quantity)": 1,
}


def draw_query(draw: Random, duck: duckdb.DuckDBPyConnection) -> str:
    """Up to three filters, with constants from the data, up to two groups, and one or two measures."""
    groups, tested = draw.sample(_GROUPS, draw.randint(0, 2)), draw.sample(_FILTERS, draw.randint(0, 3))
    measures = draw.choices(list(_MEASURES), list(_MEASURES.values()), k=draw.randint(1, 2))
    joins = [join for prefix, join in _JOINS.items() if any(c.startswith(f"{prefix}_") for c in (*groups, *tested))]
    star = "lineorder" + "".join(f" JOIN {table} ON {theirs} = {ours}" for table, theirs, ours in joins)
    where = " WHERE " + " AND ".join(_draw_filter(draw, duck, column) for column in tested) if tested else ""
    return f"SELECT {', '.join([*groups, *measures])} FROM {star}{where} GROUP BY ALL"


def write_skewed(source: Path, target: Path) -> None:
    """The same star, where the first 1% of the customers, suppliers, parts and days have about 40% of the facts."""
    shutil.copy(source, target)
    with duckdb.connect(target) as duck:
        duck.execute("SET enable_progress_bar = false")
        picks = []
        for table, theirs, ours in _JOINS.values():
            keys = f"(SELECT list({ours} ORDER BY {ours}) FROM {table})"
            share = f"(hash(lo_orderkey, lo_linenumber, '{table}') % 1000000 / 1e6) ** 5"
            ((count,),) = duck.execute(f"SELECT count(*) FROM {table}").fetchall()
            place = f"1 + floor({share} * {count})::INTEGER"
            picks.append(f"{keys}[{place}] AS {theirs}" if table == "date" else f"{place} AS {theirs}")
        duck.execute(f"CREATE OR REPLACE TABLE lineorder AS SELECT * REPLACE ({', '.join(picks)}) FROM lineorder")


def _draw_filter(draw: Random, duck: duckdb.DuckDBPyConnection, column: str) -> str:
    table = "lineorder" if column.startswith("lo_") else _JOINS[column[0]][0]
    ((count,),) = duck.execute(f"SELECT count(*) FROM {table}").fetchall()
    rows = (duck.execute(f"SELECT {column} FROM {table} LIMIT 1 OFFSET {draw.randrange(count)}") for _ in range(2))
    values = sorted(found.fetchall()[0][0] for found in rows)
    low, high = (literal(value) if isinstance(value, str) else value for value in values)
    tests = [f"= {low}", f"= {high}", f"IN ({low}, {high})", f"BETWEEN {low} AND {high}", f"<= {low}", f"<> {low}"]
    return f"{column} {draw.choice(tests)}"
