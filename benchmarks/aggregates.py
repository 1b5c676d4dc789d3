"""The Star Schema Benchmark from declared aggregates, beside plain DuckDB."""

import rolap
from benchmarks import ssb_queries
from benchmarks.harness import report, ssb_arguments, ssb_pair, timed, unseen_queries

# Levels and measures. None has a filter, so each serves every constant. Filtered levels come first.
AGGREGATES = {
    "discounts_by_month": (["date.d_yearmonthnum", "lo_discount", "lo_quantity"], ["discounts"]),
    "discounts_by_week": (["date.d_weeknuminyear", "lo_discount", "lo_quantity"], ["discounts"]),
    "discounts_by_year": (["date.d_year", "lo_discount", "lo_quantity"], ["discounts"]),
    "cities_by_month": (["customer.c_city", "supplier.s_city", "date.d_yearmonth"], ["revenue"]),
    "cities_by_year": (["customer.c_city", "supplier.s_city", "date.d_year"], ["revenue"]),
    "brands_by_city": (["part.p_brand1", "supplier.s_city", "customer.c_region", "date.d_year"], ["revenue", "profit"]),
    "brands": (["part.p_brand1", "supplier.s_region", "date.d_year"], ["revenue"]),
    "categories": (["part.p_category", "supplier.s_nation", "customer.c_region", "date.d_year"], ["revenue", "profit"]),
    "nations": (["customer.c_nation", "supplier.s_nation", "part.p_mfgr", "date.d_year"], ["revenue", "profit"]),
}

_STAR = "lineorder JOIN date ON lo_orderdate = d_datekey JOIN supplier ON lo_suppkey = s_suppkey"
_HARD_FUNCTIONS = ["count(DISTINCT lo_custkey)", "median(lo_quantity)", "stddev(lo_revenue)"]
_UNHELPED = {
    "a small table": "SELECT s_region, count(*) FROM supplier GROUP BY ALL",
    "one row": "SELECT lo_revenue FROM lineorder WHERE lo_orderkey = 1 AND lo_linenumber = 1",
    "no aggregate fits": "SELECT lo_shipmode, sum(lo_tax) FROM lineorder GROUP BY ALL",
}


def declare(db: rolap.Warehouse) -> None:
    seconds, _ = timed(
        lambda: [db.materialize(by=by, measures=measures, name=name) for name, (by, measures) in AGGREGATES.items()]
    )
    status = db.status()
    rows, facts = sum(aggregate.rows for aggregate in status.aggregates), status.cubes[0].rows
    print(f"{len(AGGREGATES)} aggregates of {rows:,} rows, {rows / facts:.1%} of the facts, built in {seconds:.1f} s")


def main() -> None:
    with ssb_pair(ssb_arguments(__doc__).parse_args()) as pair:
        declare(pair.db)
        standard, variants = ssb_queries.standard(), ssb_queries.variants()
        for sql in ssb_queries.variants().values():  # so that the first query does not pay for reading the catalog
            pair.db.sql(sql).fetchall()
        for sql in standard.values():
            pair.duck.execute(sql).fetchall()
        report("The first run of each shape, with planning", (pair.each_once(n, [sql]) for n, sql in standard.items()))
        report("Repeated statements", (pair.both_ways(name, sql) for name, sql in standard.items()))
        report("First-seen statements", (pair.each_once(name, texts) for name, texts in unseen_queries(6).items()))
        report("CUBE and ROLLUP", (pair.repeated(name, sql, runs=3) for name, sql in variants.items()))
        report("Queries that rolap can't speed up", (pair.repeated(n, sql, runs=21) for n, sql in _UNHELPED.items()))

        functions = ", ".join(_HARD_FUNCTIONS)
        view = f"SELECT d_year, s_region, s_nation, {functions} FROM {_STAR} GROUP BY ALL"
        seconds, _ = timed(lambda: pair.db.sql(f"CREATE MATERIALIZED VIEW spread AS {view}"))
        print(f"\nA view by year and nation with all three functions, built in {seconds:.1f} s")
        rollups = {
            f: f"SELECT d_year, s_region, {f} FROM {_STAR} GROUP BY ROLLUP (d_year, s_region)" for f in _HARD_FUNCTIONS
        }
        report("Under ROLLUP (year, region)", (pair.repeated(name, sql, runs=2) for name, sql in rollups.items()))


if __name__ == "__main__":
    main()
