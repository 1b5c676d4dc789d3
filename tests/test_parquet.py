"""Facts and dimensions as views over Parquet files, which change with no commit."""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import duckdb
import pytest

import rolap
from rolap.parquet import listing
from tests.oracle import Twin

QUERY = """SELECT region, year, sum(amount) AS total, count(*) AS n, count(DISTINCT customer) AS customers,
    stddev(quantity) AS spread FROM sales LEFT JOIN shop USING (shop_id) GROUP BY ALL"""
SUMS = "SELECT region, sum(amount), count(*) FROM sales JOIN shop USING (shop_id) GROUP BY ALL"


def write(path: Path, select: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.execute(f"COPY ({select}) TO ? (FORMAT parquet, COMPRESSION uncompressed)", [str(path)])


def sales(start: int, rows: int = 600, shops: int = 6, amount: str = "DECIMAL(9, 2)") -> str:
    return f"""SELECT (i % {shops})::INT AS shop_id, (i % 37)::INT AS customer, (i % 5)::INT AS quantity,
        (i % 101 / 4)::{amount} AS amount FROM range({start}, {start + rows}) t(i)"""


def shops(rows: int = 6, regions: int = 2) -> str:
    return f"SELECT i::INT AS shop_id, 'r' || i % {regions} AS region, 'c' || i % 4 AS city FROM range({rows}) t(i)"


def freshness(db: rolap.Warehouse) -> set[str]:
    return {aggregate.freshness for aggregate in db.status().aggregates}


@pytest.fixture
def lake(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Twin]:
    """A twin with views over files in the current folder, and nothing built."""
    monkeypatch.chdir(tmp_path)
    write(Path("sales/year=2025/a.parquet"), sales(0))
    write(Path("sales/year=2026/b[1].parquet"), sales(600))
    write(Path("shop.parquet"), shops())
    with Twin() as twin:
        twin.run("CREATE VIEW sales AS FROM 'sales/*/*.parquet'; CREATE VIEW shop AS FROM read_parquet('shop.parquet')")
        yield twin


@pytest.fixture
def built(lake: Twin) -> Twin:
    lake.run(f"CREATE MATERIALIZED VIEW totals AS {QUERY}")
    lake.check(QUERY, source="totals")
    return lake


def test_model_advisor_navigation_and_index(lake: Twin) -> None:
    db = lake.db
    assert list(db.define().model.cubes) == ["sales"]
    assert db.materialize(budget=100).aggregates
    lake.check(SUMS, source="aggregate")
    view = db.cube().by("shop.region")
    assert sorted(view.run().fetchall()) == sorted(lake.duck.sql(view.to_sql()).fetchall())
    db.index()
    lake.check(QUERY, route="index", source="index")

    write(Path("sales/year=2027/c.parquet"), sales(1200, shops=8))
    write(Path("shop.parquet"), shops(regions=3))
    for _ in range(2):
        lake.check(QUERY, route="index", source="index")
        lake.check(SUMS, source="aggregate")
        assert db.verify().ok
        assert not db.refresh().rebuilt
    assert db.status().cubes[0].rows == 1800

    Path("sales/year=2025/a.parquet").unlink()
    lake.check(SUMS, route="index", source="base")
    db.refresh()
    lake.check(SUMS, route="index", source="index")
    db.drop(all=True)
    assert not db.sql("FROM duckdb_tables() WHERE table_name LIKE 'files%'").fetchall()


@pytest.mark.parametrize("is_watched", [False, True])
def test_new_files_are_pending(built: Twin, monkeypatch: pytest.MonkeyPatch, is_watched: bool) -> None:
    if is_watched:
        monkeypatch.setattr(listing, "_SETTLED_NANOSECONDS", 0)
    Path("sales/year=2027").mkdir()
    earlier = built.db.sql("SELECT count(*) FROM sales")
    for rows, name in enumerate(["year=2027/c", "year=2025/0", "year=2028/d"], 2):
        assert earlier.fetchall() == [(rows * 600,)]
        write(Path(f"sales/{name}.parquet"), sales(rows * 600, shops=7))
        assert earlier.fetchall() == [(rows * 600 + 600,)] and earlier.sources[0].name == "totals"
        built.check(QUERY, source="totals")
        assert freshness(built.db) == {"pending"}
    assert built.db.refresh().merged == ["totals"]
    assert freshness(built.db) == {"fresh"} and built.db.verify().ok


@pytest.mark.parametrize("route", ["aggregate", "base"])
def test_a_query_looks_at_the_files_once(built: Twin, monkeypatch: pytest.MonkeyPatch, route: str) -> None:
    looks: list[listing.Listing] = []
    is_current = listing.Listing.is_current
    monkeypatch.setattr(listing.Listing, "is_current", lambda self: looks.append(self) or is_current(self))
    built.db.sql(SUMS, route=route).fetchall()
    assert len(looks) == len(set(looks)) == 2  # the facts', and the shops'


@pytest.mark.parametrize("is_watched", [False, True])
def test_a_rewrite_that_keeps_size_and_time(built: Twin, monkeypatch: pytest.MonkeyPatch, is_watched: bool) -> None:
    if is_watched:
        monkeypatch.setattr(listing, "_SETTLED_NANOSECONDS", 0)
    file, result = Path("sales/year=2025/a.parquet"), built.db.sql(SUMS)
    before, old = result.fetchall(), file.stat()
    write(Path("other.parquet"), sales(1))
    file.write_bytes(Path("other.parquet").read_bytes())
    os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert file.stat().st_size == old.st_size
    assert sorted(result.fetchall()) == sorted(built.duck.sql(SUMS).fetchall()) != sorted(before)
    assert freshness(built.db) == {"stale"}
    assert built.db.refresh().rebuilt == ["totals"]
    built.check(QUERY, source="totals")


@pytest.mark.parametrize(
    ("name", "select"),
    [
        ("year=unknown/c", sales(0)),  # the partitions become text
        ("year=2000/c", sales(0, amount="INTEGER")),  # the first file gives the types
        ("loose/c", sales(0)),  # the folders are no longer partitions
    ],
)
def test_a_new_file_that_changes_the_old_rows(lake: Twin, name: str, select: str) -> None:
    lake.run("CREATE OR REPLACE VIEW sales AS SELECT * REPLACE (amount::DOUBLE AS amount) FROM 'sales/*/*.parquet'")
    lake.run(f"CREATE MATERIALIZED VIEW totals AS {QUERY}")
    write(Path(f"sales/{name}.parquet"), select)
    lake.check(SUMS, source="base")


def test_swapped_folders_of_files_written_together(lake: Twin) -> None:
    duckdb.execute("COPY (SELECT i % 40 AS p, i FROM range(400) t(i)) TO 'many' (FORMAT parquet, PARTITION_BY p)")
    query = "SELECT p, sum(i) FROM many GROUP BY p"
    lake.run(f"CREATE VIEW many AS FROM 'many/*/*.parquet'; CREATE MATERIALIZED VIEW totals AS {query}")
    alike = defaultdict(list)
    for file in Path("many").glob("*/*"):
        alike[file.stat().st_size, file.stat().st_mtime_ns, file.stat().st_ctime_ns].append(file.parent)
    one, other, *_ = chain(*sorted(alike.values(), key=len, reverse=True))
    aside = one.rename("aside")
    other.rename(one)
    aside.rename(other)
    lake.check(query, source="base")


def test_files_that_mix_zoned_and_plain_times(lake: Twin) -> None:
    def add(name: str, kind: str) -> None:
        write(Path(f"log/{name}.parquet"), f"SELECT '{name}' AS k, '2026-01-01'::{kind} AS t FROM range(9)")

    add("a", "TIMESTAMPTZ")
    query = "SELECT k, epoch(max(t)) FROM log GROUP BY k"
    lake.run(f"CREATE VIEW log AS FROM 'log/*.parquet'; CREATE MATERIALIZED VIEW totals AS {query}")
    lake.run("SET TimeZone = 'Asia/Tokyo'")
    lake.check(query, source="totals")
    for name, kind, zone in [("b", "TIMESTAMP", "Europe/Paris"), ("c", "TIMESTAMPTZ", "America/Lima")]:
        add(name, kind)
        assert lake.db.refresh().merged == ["totals"]
        lake.run(f"SET TimeZone = '{zone}'")
        lake.check(query, source="base")
        lake.db.refresh()
        lake.check(query, source="totals")


def test_a_view_of_whole_rows_sees_a_new_column(lake: Twin) -> None:
    select = "SELECT shop_id, length(s::VARCHAR) AS amount FROM read_parquet('sales', union_by_name = true) s"
    lake.run(f"CREATE OR REPLACE VIEW sales AS {select}; CREATE MATERIALIZED VIEW totals AS {SUMS}")
    write(Path("sales/year=2027/c.parquet"), f"SELECT *, 1 AS extra FROM ({sales(7)})")
    lake.check(SUMS, source="base")


def test_lists_of_files_that_an_older_rolap_left_behind(lake: Twin) -> None:
    lake.db.define()
    lake.db.sql("CREATE TABLE _rolap.files_1 AS SELECT 'a.parquet' AS name, '1 2 3' AS version")
    query = "SELECT shop_id, sum(amount) FROM kept GROUP BY ALL"
    lake.run(f"CREATE TABLE kept AS FROM sales; CREATE MATERIALIZED VIEW totals AS {query}")
    lake.check(query, source="totals")


def test_union_by_name_takes_a_new_column(lake: Twin) -> None:
    lake.run("CREATE OR REPLACE VIEW sales AS FROM read_parquet('sales', union_by_name = true, filename = true)")
    lake.run(f"CREATE MATERIALIZED VIEW totals AS {QUERY}")
    write(Path("sales/year=2000/c.parquet"), f"SELECT 1 AS extra, * EXCLUDE (quantity) FROM ({sales(7)})")
    lake.check(QUERY, source="totals")
    write(Path("sales/year=2027/d.parquet"), sales(9, amount="DOUBLE"))
    lake.check(QUERY, source="base")


@pytest.mark.parametrize(
    ("view", "source"),
    [
        ("sales(shop_id, c, q, amount) AS FROM 'sales/*/*.parquet' s WHERE s.quantity = 1 OR year > 2025", "totals"),
        ("sales AS SELECT shop_id, unnest([amount, 1]) AS amount FROM parquet_scan(['sales', 'sales/*/c*'])", "totals"),
        ("sales AS SELECT DISTINCT shop_id, amount FROM 'sales/*/*.parquet'", "base"),
        ("sales AS SELECT shop_id, max(amount) AS amount FROM 'sales/*/*.parquet' GROUP BY ALL", "base"),
        ("sales AS FROM 'sales/*/*.parquet' a SEMI JOIN 'sales/*/c*.parquet' b ON a.amount = b.amount + 20", "base"),
        ("sales AS WITH s AS (FROM read_parquet('sales')) FROM s WHERE year = (SELECT max(year) FROM s)", "base"),
    ],
)
def test_only_row_wise_views_are_appended_to(lake: Twin, view: str, source: str) -> None:
    write(Path("sales/year=2026/c.parquet"), sales(0, 10))
    lake.run(f"CREATE OR REPLACE VIEW {view}; CREATE MATERIALIZED VIEW totals AS {SUMS}")
    lake.check(SUMS, source="totals")
    write(Path("sales/year=2027/c.parquet"), sales(5, 50))
    lake.check(SUMS, source=source)
    assert lake.db.refresh().ok
    lake.check(SUMS, source="totals")


@pytest.mark.parametrize(
    ("select", "reason"),
    [
        ("FROM 'sales/*/*.parquet' LIMIT 700", "other rows each time"),
        ("FROM 'sales/*/*.parquet' WHERE random() < 2", r"random\(\)"),
        ("FROM 'sales/*/*.parquet' WHERE year < year(current_date) + 9", "depends on the time"),
        ("SELECT amount::money AS amount FROM 'sales/*/*.parquet'", "the type money"),
        ("FROM read_parquet('sales' || '/*/*.parquet')", "not given as constant"),
        ("FROM 'sales/*/*.parquet' JOIN shop USING (shop_id)", "it reads shop"),
    ],
)
def test_views_that_could_change_unseen_are_refused(lake: Twin, select: str, reason: str) -> None:
    lake.run(f"CREATE TYPE Money AS DECIMAL(9, 1); CREATE OR REPLACE VIEW sales AS {select}")
    Path("model.toml").write_text('[cubes.sales]\nmeasures.total = "sum(amount)"')
    with pytest.raises(rolap.ModelError, match=reason):
        lake.db.define("model.toml")
    lake.check("SELECT count(*) FROM sales", source="base")


def test_a_view_is_redefined_or_becomes_a_table(built: Twin) -> None:
    for change in (
        "CREATE OR REPLACE VIEW sales AS FROM 'sales/*/*.parquet' WHERE hour(to_timestamp(customer * 999)) < 5",
        "SET TimeZone = 'Asia/Tokyo'",
        "DROP VIEW sales; CREATE TABLE sales AS FROM 'sales/*/a.parquet'",
        "DROP TABLE sales; CREATE VIEW sales AS FROM 'sales/*/*.parquet'",
    ):
        built.run(change)
        built.check(SUMS, source="base")
        assert built.db.refresh().rebuilt == ["totals"]
        built.check(SUMS, source="totals")


def test_integer_division_leaves_a_view_as_it_was_made(lake: Twin) -> None:
    lake.run("CREATE OR REPLACE VIEW sales AS FROM 'sales/*/*.parquet' WHERE quantity / 2 = 1")
    lake.run(f"CREATE MATERIALIZED VIEW totals AS {SUMS}; SET integer_division = true")
    lake.db.refresh()
    lake.check(SUMS)
    lake.run(
        "SET integer_division = false; CREATE TABLE t AS FROM sales; CREATE VIEW v AS FROM t WHERE customer / 2 = 1"
    )
    lake.run("CREATE MATERIALIZED VIEW m AS SELECT customer, count(*) FROM t GROUP BY ALL; SET integer_division = true")
    lake.check("SELECT count(*) FROM v")


def test_unreadable_files_fail_no_query_that_duckdb_answers(built: Twin) -> None:
    Path("sales/year=2027").mkdir()
    Path("sales/year=2027/half.parquet").write_bytes(b"PAR1")
    with built.db.transaction():
        built.check("SELECT sum(amount) FROM sales WHERE year = 2025", source="base")
    assert "can't be read" in built.db.refresh().failed["totals"]
    Path("sales/year=2027/half.parquet").unlink()
    Path("shop.parquet").rename("away.parquet")
    assert freshness(built.db) == {"stale"} and not built.db.refresh(rebuild=True).ok
    built.check("SELECT sum(amount) FROM sales", source="base")
    Path("away.parquet").rename("shop.parquet")
    built.check(QUERY, source="totals")


def test_a_refresh_reads_only_new_files(lake: Twin) -> None:
    lake.run(f"CREATE OR REPLACE VIEW sales AS FROM '{Path('sales').absolute().as_uri()}/*/*.parquet'")
    lake.run(f"CREATE MATERIALIZED VIEW totals AS {QUERY}")
    write(
        Path("sales/year=2027/c.parquet"), f"SELECT * REPLACE (customer * 9 + quantity AS customer) FROM ({sales(0)})"
    )
    write(Path("shop.parquet"), shops(9))
    # A file:// address is listed as a remote one is, by size and time alone, so this damage goes unseen unless read.
    file = Path("sales/year=2026/b[1].parquet")
    old, content = file.stat(), file.read_bytes()
    for data in (bytes(len(content)), content):
        file.write_bytes(data)
        os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))
        report = lake.db.refresh()
        assert report.ok and not report.rebuilt
    lake.check(QUERY, source="totals")
    assert lake.db.verify().ok


def test_dimension_files(built: Twin) -> None:
    write(Path("shop.parquet"), shops(9))
    assert freshness(built.db) == {"fresh"}  # no fact was waiting for the new shops
    write(Path("sales/year=2027/c.parquet"), sales(0, shops=12))
    for rows, regions in [(9, 2), (11, 2), (4, 3)]:
        write(Path("shop.parquet"), shops(rows, regions))
        built.check(SUMS, source="totals")
        assert built.db.refresh().merged == ["totals"]
        built.check(QUERY, source="totals")
    write(Path("shop.parquet"), f"{shops()} UNION ALL {shops()}")
    built.check(QUERY, source="base")


def test_files_that_change_during_a_build(lake: Twin) -> None:
    def when_sealing(path: str, select: str) -> rolap.progress.Progress:
        return lambda doing, _: write(Path(path), select) if doing == "Sealing" else None

    with pytest.raises(rolap.MaterializeError, match="while it was being read"):
        lake.db.materialize(by="shop.region", progress=when_sealing("shop.parquet", shops(regions=3)))
    lake.db.materialize(by="shop.region", progress=when_sealing("sales/year=2027/c.parquet", sales(3)))
    assert freshness(lake.db) == {"pending"}
    lake.check(SUMS, source="aggregate")


def test_changes_while_closed(lake: Twin) -> None:
    with rolap.connect("lake.duckdb") as db:
        db.sql(";".join([*lake.history, f"CREATE MATERIALIZED VIEW totals AS {QUERY}"]))
    for start, name, state in [(1, "c", "pending"), (2, "a", "stale")]:
        write(Path(f"sales/year=2025/{name}.parquet"), sales(start))
        with rolap.connect("lake.duckdb", read_only=True) as db:
            assert freshness(db) == {state}
            assert sorted(db.sql(SUMS).fetchall()) == sorted(lake.duck.sql(SUMS).fetchall())


def test_a_model_is_not_inferred_again_while_its_files_are_out_of_reach(lake: Twin) -> None:
    model = lake.db.define().model
    Path("sales").rename("unmounted")
    with pytest.raises(rolap.ModelError, match="files of sales can't be read"):
        lake.db.define()
    assert lake.db.model == model


def test_a_refused_view_of_the_facts_gives_its_own_reason(lake: Twin) -> None:
    lake.run("CREATE OR REPLACE VIEW sales AS FROM 'sales/*/*.parquet' LIMIT 9999")
    with pytest.raises(rolap.MaterializeError, match="other rows each time"):
        lake.db.sql(f"CREATE MATERIALIZED VIEW totals AS {SUMS}")
