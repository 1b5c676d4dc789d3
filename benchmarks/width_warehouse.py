"""A day's work on TPC-DS's store sales, for `benchmarks.width`. The peer is plain DuckDB on its own copy."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb

import rolap
from benchmarks import tpcds
from benchmarks.width import Step
from rolap.quoting import literal

_VIEW = """
    SELECT d_year, d_moy, s_store_name, i_category, sum(ss_net_paid) AS paid
    FROM store_sales JOIN date_dim ON ss_sold_date_sk = d_date_sk JOIN store ON ss_store_sk = s_store_sk
    JOIN item ON ss_item_sk = i_item_sk GROUP BY ALL"""
_FLAT = """
    CREATE TABLE flat AS FROM store_sales LEFT JOIN date_dim ON ss_sold_date_sk = d_date_sk
    LEFT JOIN store ON ss_store_sk = s_store_sk LEFT JOIN item ON ss_item_sk = i_item_sk
    LEFT JOIN promotion ON ss_promo_sk = p_promo_sk LEFT JOIN household_demographics ON ss_hdemo_sk = hd_demo_sk
    SELECT COLUMNS('^ss_|^({})$') ORDER BY d_date_sk, s_store_sk, i_item_sk"""
_APPEND = "INSERT INTO store_sales FROM store_sales WHERE ss_ticket_number % 1000 = 1"
_DELETE = "DELETE FROM store_sales WHERE ss_ticket_number % 1000 = 7"


def steps(data: Path, folder: Path) -> Iterator[Step]:
    files, cli = [data / f"{table}.parquet" for table in tpcds.TABLES], str(folder / "cli.duckdb")
    workload = folder / "workload.sql"
    workload.write_text(";\n".join(tpcds.queries(2000).values()))
    with rolap.connect(folder / "ours.duckdb") as db, duckdb.connect(folder / "theirs.duckdb") as duck:
        duck.execute("SET enable_progress_bar = false")

        def statement(feature: str, sql: str, peer: str) -> Iterator[Step]:
            db.sql("CHECKPOINT"), duck.execute("CHECKPOINT")  # or this step would pay for others' writes
            yield feature, "Peer", lambda: duck.execute(peer).fetchall()
            yield feature, "SQL", lambda: db.sql(sql).fetchall()
            yield feature, "CLI", ["shell", cli, "-c", sql]

        def command(name: str, method: Callable[[], object], *options: str, feature: str = "") -> Iterator[Step]:
            yield feature or name, "Python", method
            yield feature or name, "CLI", [name, cli, *options]

        def reports(source: str) -> Iterator[Step]:
            for name, seen in tpcds.queries(1999).items():
                duck.execute(seen).fetchall(), db.sql(seen).fetchall()
                feature, unseen = f"{name}, {source}", [tpcds.queries(year)[name] for year in (1998, 2001, 2002)]
                yield feature, "Peer", tuple(lambda sql=sql: duck.execute(sql).fetchall() for sql in unseen)
                yield feature, "SQL", tuple(lambda sql=sql: db.sql(sql).fetchall() for sql in unseen)
                yield feature, "CLI", ["shell", cli, "-c", unseen[1]]

        copies = "; ".join(f"CREATE TABLE {file.stem} AS FROM {literal(str(file))}" for file in files)
        yield "load", "Peer", lambda: duck.execute(copies)
        yield from command("load", lambda: [db.load(file.stem, file) for file in files], *map(str, files))
        yield "define", "Peer", lambda: [duck.execute(f"SUMMARIZE {table}").fetchall() for table in tpcds.TABLES]
        yield from command("define", db.define)
        named = set(re.findall(r"\w+_\w+", " ".join(tpcds.queries(2000).values())))
        yield "index", "Peer", lambda: duck.execute(_FLAT.format("|".join(named)))
        duck.execute("DROP TABLE flat; CHECKPOINT")
        yield from command("index", db.index)
        yield from reports("with the index")
        yield from command("drop", lambda: db.drop(all=True), "--all")
        yield from statement(
            "CREATE MATERIALIZED VIEW", f"CREATE MATERIALIZED VIEW v AS {_VIEW}", f"CREATE TABLE v AS {_VIEW}"
        )
        yield from command("materialize", lambda: db.materialize(workload=workload), "--workload", str(workload))
        definitions = [aggregate.definition.sql for aggregate in db._executor.planner.state.aggregates]
        builds = [f"CREATE OR REPLACE TABLE totals_{at} AS {sql}" for at, sql in enumerate(definitions)]
        checks = [f"SELECT count(*) FROM (({sql}) EXCEPT FROM totals_{at})" for at, sql in enumerate(definitions)]
        yield "materialize", "Peer", lambda: duck.execute("; ".join(builds[1:]))  # the first is the view
        yield from reports("with aggregates")

        view = db.cube().by("item.i_category", "date_dim.d_year").measures("sum_ss_net_profit")
        navigate = ["shell", cli, "-c", ".by item.i_category, date_dim.d_year"]
        yield "navigate", "Peer", lambda: duck.execute(view.to_sql()).fetchall()
        yield "navigate", "Python", lambda: view.run().fetchall()
        yield "navigate", "CLI", navigate
        crossed = f"PIVOT ({view.to_sql()}) ON d_year USING any_value(sum_ss_net_profit)"
        yield "pivot", "Peer", lambda: duck.execute(crossed).fetchall()
        yield "pivot", "Python", lambda: str(view.pivot())
        yield "pivot", "CLI", [*navigate, "-c", ".pivot"]

        for change, sql in ("append", _APPEND), ("delete", _DELETE):
            yield from statement(change, sql, sql)
            yield f"refresh after the {change}", "Peer", lambda: duck.execute("; ".join(builds))
            yield from command("refresh", db.refresh, feature=f"refresh after the {change}")
        yield from command("status", db.status)
        yield "verify", "Peer", lambda: [duck.execute(sql).fetchall() for sql in checks]
        yield from command("verify", db.verify)
