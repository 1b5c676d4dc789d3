"""Building on Spark, for `benchmarks.width`. The peer is Spark's own SQL, for the same totals from the same files."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import rolap
from benchmarks import tpcds
from benchmarks.scaling import cluster
from benchmarks.width import Step
from rolap.quoting import literal

_MASTER = "local[*]"
_LEVELS, _MEASURE = ["store.s_state", "date_dim.d_year", "item.i_category"], "sum(ss_net_paid)"
_TOTALS = f"""
    SELECT s_state, d_year, i_category, {_MEASURE}, count(*) FROM store_sales
    JOIN store ON ss_store_sk = s_store_sk JOIN date_dim ON ss_sold_date_sk = d_date_sk
    JOIN item ON ss_item_sk = i_item_sk GROUP BY ALL"""


def steps(data: Path, folder: Path) -> Iterator[Step]:
    ours, cli = folder / "ours.duckdb", str(folder / "cli.duckdb")
    files = {table: str(data / f"{table}.parquet") for table in tpcds.TABLES}
    with rolap.connect(ours) as db:
        for table, file in files.items():
            db.sql(f"CREATE VIEW {table} AS FROM {literal(file)}")
        db.define()
    shutil.copy(ours, cli)
    with rolap.connect(ours) as db, cluster(_MASTER) as spark:
        for table, file in files.items():
            spark.read.parquet(file).createOrReplaceTempView(table)

        def peer() -> object:
            return spark.sql(_TOTALS).toArrow()

        def materialize() -> object:
            return db.materialize(by=_LEVELS, measures=[_MEASURE], spark=spark)

        peer(), materialize(), db.drop(all=True)
        options = ["--by", ",".join(_LEVELS), "--measures", _MEASURE]
        yield "materialize", "Peer", peer
        yield "materialize", "Python", materialize
        yield "materialize", "CLI", ["materialize", cli, *options, "--spark", _MASTER]
        yield "refresh --rebuild", "Peer", peer
        yield "refresh --rebuild", "Python", lambda: db.refresh(rebuild=True, spark=spark)
        yield "refresh --rebuild", "CLI", ["refresh", cli, "--rebuild", "--spark", _MASTER]
