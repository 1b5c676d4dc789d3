"""Aggregates built on Spark. The tests marked `spark` start a cluster on this machine; the others need no Java."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import pytest
from click.testing import CliRunner

import rolap
from rolap.cli import grocery, main
from rolap.spark import cluster
from tests.oracle import Twin
from tests.test_cli import run
from tests.test_docs import ROOT, example
from tests.test_parquet import write

CLUSTER = "local-cluster[2,1,1024]"
MODEL = """
[dimensions.shop]
key = "shop_id"
joins.city = "city_id"
[dimensions.city]
key = "city_id"
[cubes.sales]
joins.shop = "shop_id"
measures.total = "sum(amount)"
"""
MEASURES = [
    "sum(amount)",
    "sum(big)",
    "count(DISTINCT customer)",
    "count(DISTINCT (quantity, shop.name))",
    "stddev(amount)",
    "corr(weight, quantity)",
    "median(quantity)",
    "min(note)",
    "max(sold)",
    "arg_max(note, big)",
    "bool_or(quantity > 2)",
    "avg(weight) FILTER (WHERE coalesce(upper(city.name), 'NONE') IN ('NONE', 'STRAßE 1'))",
]
# Where the engines differ unless the translation takes care.
EXPRESSIONS = [
    "amount / quantity",
    "quantity / 2",
    "weight::FLOAT / 3",
    "quantity // 2 + quantity % 2",
    "amount % 0.7",
    "amount * amount * 1.0825 - quantity",
    "amount::DECIMAL(38, 12) * amount::DECIMAL(38, 12)",
    "big::HUGEINT * 3",
    "(weight * 2.01)::DECIMAL(9, 2)",
    "amount::INTEGER * 100 + weight::INTEGER",
    "amount::DECIMAL(5, 1) + round(amount, 1) + floor(amount) + ceil(amount) + abs(-amount)",
    "week(sold) + 100 * isoyear(sold)",
    "yearweek(sold::DATE)",
    "dayofweek(sold) + 10 * isodow(sold) + 100 * dayofyear(sold)",
    "extract(quarter FROM sold) + 10 * date_part('hour', sold) + month(sold) * day(sold)",
    "date_trunc('week', sold)::DATE - DATE '2020-12-01'",
    "(sold::DATE + quantity) - (sold::DATE - 3)",
    "hour(sold::TIMESTAMPTZ)",
    r"(note LIKE '%\_')::INTEGER + (note NOT LIKE 'é%')::INTEGER",
    "length(left(note, 2) || substr(note, 3, 2) || quantity || '${x}''{y}')",
    "CASE quantity WHEN 1 THEN amount WHEN 2 THEN 0.001 END",
    "if(weight BETWEEN 0.1 AND 2 OR note IS NULL, 1, nullif(quantity, 1))",
    "least(quantity, amount, 2) + greatest(customer, 5)",
    "(quantity NOT IN (1, 2.5) AND sold >= '2021-01-02' AND note IS NOT NULL)::INTEGER",
    "(quantity IS DISTINCT FROM 1)::INTEGER + ((quantity > 1) IS NOT TRUE)::INTEGER",
    "quantity * shop.area",
]


def sales(start: int, shops: int = 7) -> str:
    """With orphans, NULLs, zeros of both signs, and days around the turn of a year."""
    return rf"""SELECT nullif(i % {shops}, 3)::INT AS shop_id, nullif(i % 41, 0)::USMALLINT AS customer,
        nullif(i % 7 - 3, 3)::TINYINT AS quantity, (i % 43 / 4 - 5)::DECIMAL(9, 2) AS amount,
        9223372036854775807 - i AS big, [0.5, 1.5, 2.5, 0.0, -0.0::DOUBLE, NULL][i % 6 + 1] AS weight,
        TIMESTAMP '2020-12-25' + INTERVAL (i % 59 * 7) HOUR AS sold, ['é😀a\b', 'Zz_', '', NULL][i % 4 + 1] AS note
        FROM range({start}, {start + 500}) t(i)"""


@pytest.fixture
def lake(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Twin]:
    monkeypatch.chdir(tmp_path)
    write(Path("sales/channel=%C3%A9 web/a[1].parquet"), sales(0))
    write(Path("sales/channel=NULL/b.parquet"), sales(500))
    write(Path("city.parquet"), "SELECT i AS city_id, 'Straße ' || i AS name FROM range(2) t(i)")
    Path("model.toml").write_text(MODEL)
    with Twin(tmp_path / "lake.duckdb") as twin:
        twin.run("""SET TimeZone = 'UTC'; CREATE VIEW city AS FROM 'city.parquet';
            CREATE VIEW sales AS SELECT *, amount * 2 AS twice FROM 'sales/*/*.parquet' WHERE amount <> 1;
            CREATE TABLE shop AS SELECT i AS shop_id, i % 3 AS city_id, 's' || i AS name, i * 1.5 AS area
            FROM range(6) t(i)""")
        twin.db.define("model.toml")
        yield twin


@pytest.fixture(scope="module")
def spark() -> Iterator[Any]:
    """Two executor processes, and settings under which a careless translation would go wrong."""
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        settings = {"spark.ui.enabled": False, "spark.sql.shuffle.partitions": 2, "spark.log.level": "OFF"}
        settings |= {"spark.sql.ansi.enabled": False, "spark.sql.session.timeZone": "Asia/Tokyo"}
        session = SparkSession.builder.master(CLUSTER).config(map=settings).getOrCreate()
        yield session
        session.stop()


@pytest.fixture
def jobs(monkeypatch: pytest.MonkeyPatch) -> list[list[str]]:
    """The files of each job that is sent to Spark."""
    sent, run = [], cluster.Cluster.run

    def recorded(self: cluster.Cluster, facts: Any, *others: Any) -> Any:
        sent.append([Path(name).name for name in facts.files])
        return run(self, facts, *others)

    monkeypatch.setattr(cluster.Cluster, "run", recorded)
    return sent


@pytest.fixture
def installed(monkeypatch: pytest.MonkeyPatch) -> None:
    """Refusals come before Spark is started, so they need only pass the check for it."""
    monkeypatch.setattr(cluster, "_check_address", lambda address: None)


def grouped(keys: str, measures: list[str]) -> str:
    joins = "sales LEFT JOIN shop USING (shop_id) LEFT JOIN city USING (city_id)"
    return f"SELECT {keys}, {', '.join(measures)} FROM {joins} GROUP BY ROLLUP ({keys})"


@pytest.mark.spark
def test_build_and_refresh(lake: Twin, spark: Any, jobs: list[list[str]]) -> None:
    db, query = lake.db, grouped("city.name, channel", MEASURES)
    db.materialize(by=["city.name", "channel"], measures=MEASURES, name="all", spark=spark)
    lake.check(query, source="all")
    assert db.verify().ok

    write(Path("sales/channel=shop/c.parquet"), sales(1000, shops=9).replace("i % 41", "i % 411"))
    assert db.refresh(spark=CLUSTER).merged == ["all"]
    assert jobs == [["a[1].parquet", "b.parquet"], ["c.parquet"]]
    lake.check(query, source="all")
    assert db.verify().ok
    assert spark.conf.get("spark.sql.session.timeZone") == "Asia/Tokyo" and not spark.catalog.listTables()


@pytest.mark.spark
def test_expressions(lake: Twin, spark: Any) -> None:
    keys = "weight, date_trunc('month', sold), lower(shop.name), quantity, amount, sold, note"
    query = grouped(keys, [f"max({expression}), sum({expression})" for expression in [*EXPRESSIONS, "twice"]])
    lake.run(f"CREATE MATERIALIZED VIEW each AS {query}")
    coarse = grouped("customer", [f"sum({expression})" for expression in EXPRESSIONS])
    lake.run(
        f"CREATE MATERIALIZED VIEW coarse AS {coarse.replace('GROUP BY', 'WHERE area IS NULL OR area > 1 GROUP BY')}"
    )
    assert sorted(lake.db.refresh(rebuild=True, spark=spark).rebuilt) == ["coarse", "each"]
    assert lake.db.verify().ok
    lake.check(query, source="each")


@pytest.mark.spark
def test_files_of_narrower_types_and_negative_zeros(lake: Twin, spark: Any) -> None:
    write(Path("odd/a.parquet"), "SELECT 1 AS k, 7::INT AS n, '-0.0'::FLOAT AS x FROM range(9)")
    write(Path("odd/b.parquet"), "SELECT 2 AS k, 1.25::DECIMAL(9, 2) AS n, '-0.0'::DOUBLE AS x FROM range(9)")
    query = "SELECT k, sum(n) FROM odd GROUP BY k"
    lake.run("CREATE VIEW odd AS FROM read_parquet('odd', union_by_name = true) WHERE x = 0")
    lake.run(f"CREATE MATERIALIZED VIEW totals AS {query}")
    assert lake.db.refresh(rebuild=True, spark=spark).rebuilt == ["totals"]
    lake.check(query, source="totals")


@pytest.mark.spark
def test_a_failed_job_changes_nothing(lake: Twin, spark: Any) -> None:
    db = lake.db
    db.materialize(by="channel", measures=["sum(quantity * 40)"], name="small")
    write(Path("sales/channel=shop/c.parquet"), f"SELECT * REPLACE (99::TINYINT AS quantity) FROM ({sales(0)})")
    before = db.sql("FROM _rolap.aggregates, _rolap.sealed, _rolap.aggregate_1").fetchall()
    with pytest.raises(rolap.MaterializeError, match=r"(?i)overflow.*as it was"):
        db.refresh(spark=spark)
    assert db.sql("FROM _rolap.aggregates, _rolap.sealed, _rolap.aggregate_1").fetchall() == before
    Path("sales/channel=shop/c.parquet").unlink()
    assert [aggregate.freshness for aggregate in db.status().aggregates] == ["fresh"]


@pytest.mark.spark
def test_the_manual(spark: Any, jobs: list[list[str]], tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    with rolap.connect("grocery.duckdb") as db:
        grocery.generate(db.sql, 2000)
    exec(example("scaling.md", "python"), names := {})
    names["db"].drop(all=True), names["db"].close()
    build, refresh = re.findall(r"^\$ rolap (.* --spark) \S+$", (ROOT / "docs/scaling.md").read_text(), re.MULTILINE)
    run(*build.split(), CLUSTER)
    write(Path("early/quantity=4/new.parquet"), "SELECT * EXCLUDE (quantity) FROM 'early/*/*.parquet' LIMIT 9")
    run(*refresh.split(), CLUSTER)
    assert len(jobs) == 2 and jobs[1] == ["new.parquet"]
    run("verify", "lake.duckdb")


@pytest.mark.spark
def test_foodmart(test_data: Path, spark: Any) -> None:
    with Twin() as twin:
        for name in ("sales_fact_1997", "store", "product", "product_class", "time_by_day"):
            twin.run(f"CREATE VIEW {name} AS FROM '{test_data / 'foodmart' / name}.parquet'")
        query = """SELECT store_state, product_family, quarter, sum(store_sales), avg(store_sales - store_cost),
            count(DISTINCT customer_id), stddev(unit_sales) FROM sales_fact_1997 JOIN store USING (store_id)
            JOIN product USING (product_id) JOIN product_class USING (product_class_id)
            JOIN time_by_day USING (time_id) GROUP BY CUBE (store_state, product_family, quarter)"""
        twin.run(f"CREATE MATERIALIZED VIEW cuboid AS {query}")
        assert twin.db.refresh(rebuild=True, spark=spark).rebuilt == ["cuboid"]
        twin.check(query, source="cuboid")
        assert twin.db.verify().ok


@pytest.mark.parametrize(
    ("setting", "measure", "reason"),
    [
        ("", "max(upper(note))", r"upper\(sales.note\) has no exact translation"),
        ("", "max(weight::VARCHAR)", "casts DOUBLE to VARCHAR"),
        ("", "sum(customer - customer)", "no exact translation"),
        ("", "max(sold::TIME)", "casts TIMESTAMP to TIME"),
        ("", "bool_or(sold > DATE '0044-03-15 (BC)')", "outside the years"),
        (
            "CREATE OR REPLACE VIEW sales AS SELECT *, upper(note) AS loud FROM 'sales/*/*.parquet'",
            "max(loud)",
            r"in the view sales, upper\(note\) has",
        ),
        ("ALTER TABLE shop ALTER shop_id TYPE VARCHAR", "max(shop.area)", "the join to shop casts text"),
        ("SET TimeZone = 'Europe/Paris'", "max(hour(sold::TIMESTAMPTZ))", "time zone Europe/Paris"),
        ("SET default_collation = 'nocase'", "max(note)", "collation"),
        (
            "CREATE OR REPLACE VIEW sales AS SELECT DISTINCT * FROM 'sales/*/*.parquet'",
            "total",
            "does more than select",
        ),
        ("DROP VIEW sales; CREATE TABLE sales AS FROM 'sales/*/*.parquet'", "total", "is a table in DuckDB"),
    ],
)
def test_refusals(lake: Twin, installed: None, setting: str, measure: str, reason: str) -> None:
    lake.run(setting)
    with pytest.raises(rolap.MaterializeError, match=reason):
        lake.db.materialize(by="channel", measures=[measure], spark="local")
    assert not lake.db.status().aggregates
    assert lake.db.materialize(by="channel", measures=[measure]).aggregates


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ("12.34::DECIMAL(9, 2) AS quantity", r"TINYINT, but is DECIMAL\(9,2\)"),
        ("{'quantity': 1::TINYINT} AS nested", "TINYINT, but is missing"),
    ],
)
def test_a_file_that_spark_would_misread(lake: Twin, installed: None, columns: str, reason: str) -> None:
    lake.db.materialize(by="channel", measures=["sum(quantity)"])
    write(Path("sales/channel=shop/c.parquet"), f"SELECT {columns}, * EXCLUDE (quantity) FROM ({sales(0)})")
    with pytest.raises(rolap.MaterializeError, match=reason):
        lake.db.refresh(spark="local")


def test_a_failure_is_told_by_its_cause() -> None:
    stack = "SparkException: Exception thrown in awaitResult:\n\tat a.b\nCaused by: c.D: [FAILED_READ_FILE] Bad file."
    with pytest.raises(rolap.MaterializeError, match=r"No: \[FAILED_READ_FILE\] Bad file\."), cluster._failing_as("No"):
        raise RuntimeError(stack)


def test_what_is_missing_has_a_remedy(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    duckdb.connect(path := tmp_path / "empty.duckdb").close()

    def complaint(command: str, address: str) -> str:
        result = CliRunner().invoke(main, [command, str(path), "--spark", address])
        assert result.exit_code == 1 and len(result.stderr.splitlines()) == 1
        return result.stderr

    assert "not an address of Spark" in complaint("refresh", "cluster")
    monkeypatch.setitem(sys.modules, "pyspark", None)
    assert 'pip install ".[spark]"' in complaint("materialize", "local")
    monkeypatch.setattr(cluster, "find_spec", bool)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert "which has no bin/java" in complaint("refresh", "local")
    monkeypatch.delenv("JAVA_HOME")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "needs Java 17 or later: install it" in complaint("refresh", "local")
    with rolap.connect() as db, pytest.raises(rolap.MaterializeError, match="not int"):
        db.refresh(spark=7)
