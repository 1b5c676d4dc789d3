"""The Star Schema Benchmark in Parquet: building on DuckDB and on Spark, and what looking at the files costs."""

import os
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

import rolap
from benchmarks import ssb_data, ssb_queries
from benchmarks.harness import SSB_MODEL, check, ssb_arguments, timed
from rolap.quoting import literal

_DIMENSIONS = ("customer", "supplier", "part", "date")
_LAST_MONTH = "lo_orderdate >= 19980701"
_SUBTOTALS = """SELECT d_year, s_region, count(DISTINCT lo_custkey), stddev(lo_revenue)
    FROM lineorder JOIN date ON lo_orderdate = d_datekey JOIN supplier ON lo_suppkey = s_suppkey
    GROUP BY ROLLUP (d_year, s_region)"""
# Levels, measures, and a query that the aggregate answers.
_AGGREGATES = {
    "Sums": (
        ["customer.c_nation", "supplier.s_nation", "part.p_mfgr", "date.d_year"],
        ["revenue", "profit"],
        ssb_queries.standard()["Q4.1"],
    ),
    "Distinct count and stddev": (
        ["supplier.s_region", "date.d_year"],
        ["count(DISTINCT lo_custkey)", "stddev(lo_revenue)"],
        _SUBTOTALS,
    ),
}


def export(data: Path, lake: Path) -> None:
    """A folder for each year, and the last month apart, to arrive later."""
    with duckdb.connect(data, read_only=True) as duck:
        duck.execute("SET enable_progress_bar = false")
        for name in _DIMENSIONS:
            duck.execute(f"COPY {name} TO ?", [str(lake / f"{name}.parquet")])
        facts = f"SELECT *, lo_orderdate // 10000 AS year FROM lineorder WHERE NOT {_LAST_MONTH}"
        duck.execute(f"COPY ({facts}) TO ? (FORMAT parquet, PARTITION_BY year)", [str(lake / "lineorder")])
        duck.execute(f"COPY (FROM lineorder WHERE {_LAST_MONTH}) TO ?", [str(lake / "late.parquet")])


def warehouse(lake: Path) -> rolap.Warehouse:
    db = rolap.connect()
    for name, pattern in {"lineorder": "lineorder/*/*", **{name: name for name in _DIMENSIONS}}.items():
        db.sql(f"CREATE VIEW {name} AS FROM {literal(f'{lake / pattern}.parquet')}")
    db.define(SSB_MODEL)
    return db


@contextmanager
def cluster(master: str) -> Iterator[Any]:
    from pyspark.sql import SparkSession

    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    builder = SparkSession.builder.remote(master) if master.startswith("sc:") else SparkSession.builder.master(master)
    quiet = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"}
    seconds, spark = timed(builder.config(map={} if master.startswith("sc:") else quiet).getOrCreate)
    print(f"{master} started in {seconds:.1f} s", file=sys.stderr)
    try:
        yield spark
    finally:
        spark.stop()


def builds(lake: Path, master: str, names: list[str]) -> None:
    with warehouse(lake) as db, cluster(master) as spark:
        print(f"\n### {db.status().cubes[0].rows:,} facts, and one new file\n")
        print("| Aggregate | Engine | Build, s | Refresh, s | Query, ms | From the files, ms |")
        print("|---|---|---:|---:|---:|---:|")
        for name in names:
            for engine, on in {"DuckDB": None, "Spark": spark}.items():
                print(f"| {name} | {engine} | {_build(db, lake, name, on)} |", flush=True)
                db.drop(all=True)


def _build(db: rolap.Warehouse, lake: Path, name: str, spark: Any) -> str:
    """Build, add a file and refresh. The aggregate's answer is checked against DuckDB's from the files."""
    by, measures, sql = _AGGREGATES[name]
    build, _ = timed(lambda: db.materialize(by=by, measures=measures, spark=spark))
    arrived = (lake / "late.parquet").rename(lake / "lineorder" / "year=1998" / "late.parquet")
    try:
        refresh, report = timed(lambda: db.refresh(spark=spark))
        base, expected = timed(db.sql(sql, route="base").fetchall)
        result = db.sql(sql)
        check(name, expected, result.fetchall())
        assert report.merged and result.sources[0].kind == "aggregate"
        return f"{build:.1f} | {refresh:.1f} | {_settled_median(db, sql):.1f} | {base * 1000:,.0f}"
    finally:
        arrived.rename(lake / "late.parquet")


def listings(folder: Path) -> None:
    """One small query from an aggregate, on a table and on ever more files."""
    print("\n### Looking at the files\n\n| Facts in | Query, ms |\n|---|---:|")
    sql = "SELECT k, sum(i) FROM facts GROUP BY k"
    for files in (0, 10, 100, 1000):
        rows = f"SELECT i, i % 7 AS k, i % {files or 1} AS part FROM range(100000) t(i)"
        with rolap.connect() as db:
            if files:
                place = literal(str(folder / f"parts_{files}"))
                db.sql(f"COPY ({rows} ORDER BY part) TO {place} (FORMAT parquet, PARTITION_BY part)")
            db.sql(f"CREATE VIEW facts AS FROM read_parquet({place})" if files else f"CREATE TABLE facts AS {rows}")
            db.sql(f"CREATE MATERIALIZED VIEW totals AS {sql}")
            what = f"{files:,} files, each in its own folder" if files else "A table"
            print(f"| {what} | {_settled_median(db, sql):.2f} |", flush=True)


def _settled_median(db: rolap.Warehouse, sql: str) -> float:
    """In milliseconds, once the folders' times are old enough to be relied on."""
    time.sleep(2)
    return 1000 * statistics.median(timed(lambda: db.sql(sql).fetchall())[0] for _ in range(21))


def main() -> None:
    parser = ssb_arguments(__doc__)
    parser.add_argument("--lake", type=Path, help="where to keep the Parquet files; if they are there, they are used")
    parser.add_argument("--spark", default="local-cluster[2,1,1024]", help="a master, or an sc:// address")
    parser.add_argument("--only", choices=["export", "sums", "distinct", "files"])
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        if arguments.only in (None, "files"):
            listings(Path(folder))
        lake = (arguments.lake or Path(folder, "lake")).resolve()
        if arguments.only != "files" and not lake.exists():
            data = arguments.data or Path(folder, "generated.duckdb")
            if not data.exists():
                ssb_data.generate(data, arguments.scale)
            lake.mkdir(parents=True)
            export(data, lake)
        if names := [name for name in _AGGREGATES if name.lower().startswith(arguments.only or "")]:
            builds(lake, arguments.spark, names)


if __name__ == "__main__":
    main()
