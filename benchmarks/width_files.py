"""Getting TPC-DS's store sales in and out, for `benchmarks.width`. The peer is plain DuckDB on its own copy."""

import datetime
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import chain
from pathlib import Path

import duckdb
import openpyxl

import rolap
from benchmarks import tpcds
from benchmarks.width import Step
from rolap.quoting import literal

_KEY = "ss_item_sk,ss_ticket_number"
_SOME = "FROM store_sales WHERE ss_ticket_number % 30 = 0"
_BY_STATE = "SELECT s_state, d_year, sum(ss_net_paid) FROM {} JOIN store ON ss_store_sk = s_store_sk {} GROUP BY ALL"
_DATES = "JOIN date_dim ON ss_sold_date_sk = d_date_sk"
_LEVELS = ["item.i_category", "store.s_store_name", "date_dim.d_year", "household_demographics.hd_buy_potential"]
_CUBE = f"""
    CREATE TABLE cube AS SELECT i_category, s_store_name, d_year, hd_buy_potential, sum(ss_net_paid), count(*)
    FROM store_sales {_DATES} JOIN store ON ss_store_sk = s_store_sk JOIN item ON ss_item_sk = i_item_sk
    JOIN household_demographics ON ss_hdemo_sk = hd_demo_sk
    GROUP BY CUBE (i_category, s_store_name, d_year, hd_buy_potential)"""


def steps(data: Path, folder: Path) -> Iterator[Step]:
    for library in "pandas", "polars", "matplotlib.pyplot":
        import_module(library)
    cli = str(folder / "cli.duckdb")
    with duckdb.connect(folder / "theirs.duckdb") as duck:
        duck.execute("SET enable_progress_bar = false")
        with rolap.connect(cli) as other:
            _fill(other, data)
        with rolap.connect(folder / "ours.duckdb") as db:
            _fill(db, data), _fill(duck, data)
            for step in chain(_loads(db, duck, cli, folder), _reads(db, duck, cli, folder), _builds(db, duck, cli)):
                db.sql("CHECKPOINT"), duck.execute("CHECKPOINT")  # or one step would pay for another's writes
                yield step


def _fill(db: rolap.Warehouse | duckdb.DuckDBPyConnection, data: Path) -> None:
    for table in tpcds.TABLES:
        db.sql(f"CREATE TABLE {table} AS FROM {literal(str(data / f'{table}.parquet'))}")
    db.sql(f"CREATE VIEW lake AS FROM {literal(str(data / 'store_sales.parquet'))}")
    if isinstance(db, rolap.Warehouse):
        db.define()
    db.sql("CREATE TABLE log (ticket BIGINT, note VARCHAR)")


def _loads(db: rolap.Warehouse, duck: duckdb.DuckDBPyConnection, cli: str, folder: Path) -> Iterator[Step]:
    csv, fix, lines, sheet = (str(folder / name) for name in ("sales.csv", "fix.csv", "some.jsonl", "items.xlsx"))
    duck.execute(f"COPY store_sales TO {literal(csv)}; COPY ({_SOME}) TO {literal(fix)}")
    duck.execute(f"COPY ({_SOME}) TO {literal(lines)}")
    book, items = openpyxl.Workbook(write_only=True), duck.sql("SELECT i_item_sk, i_brand, i_current_price FROM item")
    page = book.create_sheet()
    for row in items.columns, *items.fetchall():
        page.append(row)
    book.save(sheet)

    def load(feature: str, table: str, file: str, peer: Callable[[], object], **options: str) -> Iterator[Step]:
        yield feature, "Peer", peer
        yield feature, "Python", lambda: db.load(table, file, **options | ({"key": _KEY.split(",")} if options else {}))
        yield feature, "CLI", ["load", cli, table, file, *(f"--{name}={value}" for name, value in options.items())]

    for feature, table, file in ("load CSV", "copy", csv), ("load JSON lines", "lines", lines):
        create = f"CREATE TABLE {table} AS FROM {literal(file)}"
        yield from load(feature, table, file, lambda create=create: duck.execute(create))
    merge = f"MERGE INTO copy USING {literal(fix)} USING ({_KEY}) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
    yield from load("upsert a thirtieth", "copy", fix, lambda: duck.execute(merge), mode="upsert", key=_KEY)
    read_excel = import_module("pandas").read_excel
    yield from load("load the items' xlsx", "sheet", sheet, lambda: duck.from_df(read_excel(sheet)).create("sheet"))
    frame = duck.sql(_SOME).df()
    yield "load a data frame", "Peer", lambda: duck.from_df(frame).create("frame")
    yield "load a data frame", "Python", lambda: db.load("frame", frame)
    yield "calendar, 100 years", "Python", lambda: db.calendar("days", "1950-01-01", datetime.date(2049, 12, 31))
    rows = [(ticket, "seen") for ticket in range(len(frame) // 30)]
    insert = "INSERT INTO log VALUES (?, ?)"
    yield "executemany", "Peer", lambda: (duck.begin(), duck.executemany(insert, rows), duck.commit())
    yield "executemany", "Python", lambda: db.executemany(insert, rows)


def _reads(db: rolap.Warehouse, duck: duckdb.DuckDBPyConnection, cli: str, folder: Path) -> Iterator[Step]:
    """Each but the last reads a thirtieth of the facts."""
    for way in "to_arrow_table", "df", "pl", "fetchall":
        for side, connection in ("Peer", duck), ("Python", db):
            getattr(connection.sql(f"{_SOME} LIMIT 10"), way)()
            yield way, side, lambda way=way, connection=connection: getattr(connection.sql(_SOME), way)()
    yield "a cursor's fetchall", "Peer", lambda: duck.execute(_SOME).fetchall()
    yield "a cursor's fetchall", "Python", lambda: db.execute(_SOME).fetchall()
    for shape in "csv", "jsonl":
        copy = f"COPY ({_SOME}) TO {literal(str(folder / f'out.{shape}'))}"
        yield f"print {shape}", "Peer", lambda copy=copy: duck.execute(copy)
        yield f"print {shape}", "CLI", ["shell", cli, "--format", shape, "-c", _SOME]
    listed = f"SELECT sum(ss_net_paid) FROM store_sales WHERE ss_item_sk IN ({', '.join(map(str, range(0, 3000, 3)))})"
    yield "IN with 1,000 values", "Peer", lambda: duck.execute(listed).fetchall()
    yield "IN with 1,000 values", "SQL", lambda: db.sql(listed).fetchall()
    yield "IN with 1,000 values", "CLI", ["shell", cli, "-c", listed]


def _builds(db: rolap.Warehouse, duck: duckdb.DuckDBPyConnection, cli: str) -> Iterator[Step]:
    measure, cube = "sum(ss_net_paid)", "full cube of four levels"
    yield cube, "Peer", lambda: duck.execute(_CUBE)
    yield cube, "Python", lambda: db.materialize("store_sales", by=_LEVELS, measures=[measure], full=True)
    yield cube, "CLI", ["materialize", cli, "store_sales", "--by", ",".join(_LEVELS), "--measures", measure, "--full"]

    query = _BY_STATE.format("lake", _DATES)
    view = f"CREATE MATERIALIZED VIEW on_lake AS {query}"
    for feature, sql, peer in (
        ("materialize over Parquet", view, f"CREATE TABLE on_lake AS {query}"),
        ("a new query over Parquet", query, query),
        ("EXPLAIN REWRITE", f"EXPLAIN REWRITE {_BY_STATE.format('store_sales', _DATES)}", None),
    ):
        if peer:
            yield feature, "Peer", lambda peer=peer: duck.execute(peer).fetchall()
        yield feature, "SQL", lambda sql=sql: db.sql(sql).fetchall()
        yield feature, "CLI", ["shell", cli, "-c", sql]

    chart = db.cube("store_sales").by("item.i_category", "date_dim.d_year").measures(measure)
    yield "bars", "Python", chart.bars
    yield "plot", "Python", lambda: chart.plot("bar")
