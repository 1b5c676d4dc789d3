"""Changes of every kind, by rolap and by other tools: never a stale answer, and no more work than the change."""

import os
import shutil
from pathlib import Path

import duckdb
import pytest

import rolap
from rolap.store import seals
from tests.oracle import Twin

TOTALS = "SELECT region, count(*), sum(paid), avg(copies) FROM sales JOIN shop USING (shop_id) GROUP BY ROLLUP (region)"
LARGEST = "SELECT region, max(paid) FROM sales JOIN shop USING (shop_id) GROUP BY region"
VIEWS = f"CREATE MATERIALIZED VIEW totals AS {TOTALS}; CREATE MATERIALIZED VIEW largest AS {LARGEST}"
NEW_SALE = "INSERT INTO sales VALUES (12, 20, 1, 5, 7, 1, 7.99)"


@pytest.fixture
def shop(star):
    star.run(VIEWS)
    return star


class Closed(Twin):
    """The bookshop in a file, with its views, that other tools can get at between opens."""

    def __init__(self, path):
        super().__init__(path)
        self.path = path
        self.run(Path(__file__).with_name("star.sql").read_text() + VIEWS)

    def outside(self, sql):
        self.db.close()
        with duckdb.connect(self.path) as other:
            other.execute(sql)
        self.duck.execute(sql)

    def reopen(self, path=None, **options):
        self.db.close()
        self.db = rolap.connect(path or self.path, **options)


@pytest.fixture
def file(tmp_path):
    with Closed(tmp_path / "shop.duckdb") as twin:
        yield twin


@pytest.fixture
def scans(monkeypatch):
    """The relations whose rows are hashed."""
    seen, hash_of = [], seals.hash_of
    monkeypatch.setattr(
        seals, "hash_of", lambda session, relation, *rest: seen.append(relation) or hash_of(session, relation, *rest)
    )
    return seen


def freshness(db):
    return {aggregate.freshness for aggregate in db.status().aggregates}


@pytest.mark.parametrize(
    "change",
    [
        NEW_SALE,
        f"{NEW_SALE}; DELETE FROM sales WHERE receipt IN (12, 1); {NEW_SALE}",
        "DELETE FROM sales WHERE shop_id = 20",
        "UPDATE\u00a0sales\u00a0SET paid = 2 WHERE receipt\u00a0= 1",
        "DELETE FROM sales AS s USING book b WHERE s.book_id = b.book_id AND genre = 'novel'",
        "UPDATE sales SET shop_id = 30, paid = paid * 2 WHERE copies IS DISTINCT FROM 2",
        "UPDATE sales s SET paid = 1 WHERE s.day_id IN (SELECT day_id FROM calendar WHERE year = 2019)",
        "MERGE INTO sales USING (SELECT 50 AS r) ON receipt = r "
        "WHEN NOT MATCHED THEN INSERT (receipt, shop_id) VALUES (r, 10)",
        "UPDATE shop SET region = 'South' WHERE shop_id = 11",
        "INSERT INTO shop VALUES (99, 'Deal', 'Kent', 'East')",
        f"DELETE FROM shop WHERE shop_id = 10; {NEW_SALE}",
        "ALTER TABLE sales ADD COLUMN note VARCHAR; ALTER TABLE shop DROP COLUMN town",
        "ALTER TABLE sales RENAME TO away; INSERT INTO away FROM away; ALTER TABLE away RENAME TO sales",
        f"BEGIN; DELETE FROM sales WHERE copies = 1; ROLLBACK; BEGIN; {NEW_SALE}; COMMIT",
    ],
)
def test_pending_changes_are_merged_at_once_and_refreshed_without_a_rebuild(shop, change):
    shop.run(change)
    shop.check(TOTALS, source="totals")
    shop.check(LARGEST)
    assert shop.db.refresh().rebuilt == []
    assert freshness(shop.db) == {"fresh"}
    shop.check(TOTALS, source="totals")
    shop.check(LARGEST, source="largest")
    assert shop.db.verify().ok


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE sales SET paid = price FROM book WHERE sales.book_id = book.book_id",
        "WITH gone AS (DELETE FROM sales WHERE copies = 1 RETURNING 1) SELECT count(*) FROM gone",
        "PREPARE p AS UPDATE sales SET paid = 0; EXECUTE p",
        "EXPLAIN ANALYZE UPDATE sales SET paid = 0",
        "ALTER TABLE sales ALTER paid TYPE DECIMAL(8, 2) USING paid + 1",
        "ALTER TABLE sales ALTER paid TYPE DOUBLE",
        "CREATE OR REPLACE TABLE sales AS SELECT * REPLACE (shop_id + 1 AS shop_id) FROM sales",
        "UPDATE sales SET paid = CASE receipt WHEN 1 THEN 33.00 WHEN 2 THEN 15.98 ELSE paid END RETURNING 1",
        "CREATE TRIGGER t AFTER INSERT ON book FOR EACH STATEMENT UPDATE sales SET paid = 0;"
        "INSERT INTO book VALUES (4, 'Kim', 'novel', 1)",
    ],
)
def test_other_writes_retire_the_aggregates_until_a_refresh(shop, change):
    shop.check(TOTALS, source="totals")
    shop.run(change)
    assert "stale" in str(shop.check(TOTALS, source="base"))
    assert freshness(shop.db) == {"stale"}
    shop.db.sql("REFRESH MATERIALIZED VIEW totals")
    shop.check(TOTALS, source="totals")
    shop.check(LARGEST, source="base")


def test_copy_is_an_append(shop, tmp_path, scans):
    (tmp_path / "new.csv").write_text("12,20,1,5,7,1,7.99\n")
    shop.run(f"COPY sales FROM '{tmp_path / 'new.csv'}'")
    assert shop.check(TOTALS, source="totals").sources[0].pending == 1
    assert scans == []


def test_parameters_reach_a_logged_update(shop):
    shop.run("UPDATE sales SET paid = ? WHERE receipt = ? OR copies = ?", [5, 1, 4])
    shop.run("UPDATE sales SET copies = $n WHERE copies > $N AND shop_id = $shop", {"n": 1, "shop": 10})
    shop.check(TOTALS, source="totals")


def test_logging_does_not_upset_constraints(twin):
    twin.run("""
        CREATE TABLE orders (id INT PRIMARY KEY, amount INT CHECK (amount >= 0));
        CREATE TABLE lines (id INT REFERENCES orders (id));
        INSERT INTO orders VALUES (1, 5), (2, 6); INSERT INTO lines VALUES (1);
        CREATE MATERIALIZED VIEW v AS SELECT sum(amount) FROM orders;
        BEGIN; UPDATE orders SET amount = 7 WHERE id = 1; COMMIT
    """)
    assert not twin.attempt("UPDATE orders SET amount = -1 WHERE id = 2")
    assert not twin.attempt("DELETE FROM orders WHERE id = 1")
    twin.run("UPDATE orders SET id = id + 10, amount = 1 WHERE id = 2")
    twin.check("FROM v", source="v")


@pytest.mark.parametrize("calls", ["sum(x), median(x)", "max(x), stddev(x), count(DISTINCT x)"])
def test_small_refreshes_keep_the_aggregates_own_hash_right(twin, calls):
    query = f"SELECT k, name, {calls} FROM f JOIN d USING (k) GROUP BY k, name"
    twin.run(
        "CREATE TABLE d AS SELECT k, 'n' || k AS name FROM range(50) AS t(k);"
        "CREATE TABLE f AS SELECT x % 50 AS k, x::DECIMAL(6, 2) AS x FROM range(150) AS t(x);"
        f"CREATE MATERIALIZED VIEW v AS {query}"
    )
    for change in "INSERT INTO f VALUES (1, -2.5), (99, 1)", "DELETE FROM f WHERE x IN (1, 102) OR k = 3":
        twin.run(change)
        assert twin.db.refresh().merged == ["v"]
    twin.run("CALL pragma_version()")  # which might have written to anything, so every table is hashed again
    twin.check(query, source="v")


def test_a_refresh_does_not_join_facts_that_the_filters_leave_out(twin):
    twin.run("CREATE TABLE d AS SELECT 1 AS k, 'one' AS name; CREATE TABLE f AS SELECT '1' AS k, true AS ok, 1 AS x")
    for call in "sum", "max":
        query = f"SELECT name, {call}(x) FROM f JOIN d ON f.k = d.k WHERE ok GROUP BY name"
        twin.run(f"CREATE MATERIALIZED VIEW {call} AS {query}")
    twin.run("INSERT INTO f VALUES ('no number', false, 2), ('1', true, 3)")
    assert twin.db.refresh().merged == ["sum", "max"]
    twin.check("FROM max", source="max")


def test_a_stale_aggregates_lost_column_does_not_hold_up_the_others(twin):
    twin.run("CREATE TABLE f AS SELECT 1 AS x, 2 AS y, 3 AS z; CREATE MATERIALIZED VIEW z AS SELECT sum(z) FROM f")
    twin.run("ALTER TABLE f DROP z")
    for column in "xy":
        twin.run(f"CREATE MATERIALIZED VIEW {column} AS SELECT sum({column}) FROM f")
    twin.run("INSERT INTO f VALUES (4, 5)")
    assert twin.db.refresh().merged == ["x", "y"]
    twin.check("FROM y", source="y")


def test_an_empty_aggregate_with_no_stored_hash_is_read(twin):
    query = "SELECT k, count(*) FROM f GROUP BY k"
    twin.run(f"CREATE TABLE f (k INT); CREATE MATERIALIZED VIEW v AS {query}")
    unhashed = """replace(description, '"hash": "0"', '"hash": "None"')"""
    changed = f"UPDATE _rolap.aggregates SET description = {unhashed} WHERE description != {unhashed}"
    assert twin.db.sql(changed).fetchall() == [(1,)]
    twin.run("CALL pragma_version(); INSERT INTO f VALUES (1)")
    assert twin.db.refresh().merged == ["v"]
    twin.check(query, source="v")


def test_a_maximum_is_lost_only_when_it_is_taken_away(shop):
    shop.run("DELETE FROM sales WHERE receipt = 5")
    shop.check(LARGEST, source="largest")
    shop.run("DELETE FROM sales WHERE receipt = 4")
    assert "max(sales.paid) can't retract" in str(shop.check(LARGEST, source="base"))


@pytest.mark.parametrize("kind", ["UTINYINT", "INTEGER"])
@pytest.mark.parametrize("orphans", ["NULL", "NULL, 0", "NULL, 0, 9"])
def test_facts_without_a_dimension_row_are_one_group(twin, kind, orphans):
    query = "SELECT name, d.k, count(*), stddev(x), sum(x) FROM f LEFT JOIN d ON f.k = d.k GROUP BY ALL"
    twin.run(
        f"CREATE TABLE d AS SELECT k::{kind} AS k, 'n' || k AS name FROM range(1, 3) AS t(k);"
        f"CREATE TABLE f AS SELECT unnest([1, 2, {orphans}])::{kind} AS k, x FROM range(4) AS t(x);"
        f"CREATE MATERIALIZED VIEW v AS {query.replace('d.k, ', '')}; CREATE MATERIALIZED VIEW w AS {query}"
    )
    assert twin.db.status().aggregates[0].rows == 3
    twin.check(query, source="w")
    twin.run("DELETE FROM f WHERE x = 3 AND k IS DISTINCT FROM 2")
    assert twin.db.refresh().merged == ["v", "w"]
    twin.check(query, source="w")
    assert twin.db.verify().ok


def test_null_keys_beside_the_least_key_of_a_type(twin):
    query = "SELECT name, sum(x) FROM f LEFT JOIN d USING (k) GROUP BY name"
    twin.run(
        f"CREATE TABLE d AS SELECT ({-(2**63)})::BIGINT AS k, 'least' AS name;"
        "CREATE TABLE f AS SELECT unnest([k, k, NULL]) AS k, 1 AS x FROM d;"
        f"CREATE MATERIALIZED VIEW v AS {query}"
    )
    twin.check(query, source="v")


def test_nothing_is_rolled_up_from_a_damaged_aggregate(shop):
    shop.db.sql('UPDATE _rolap.aggregate_1 SET "count(*)" = 7')
    count = "SELECT count(*) FROM sales"
    shop.db.sql("DROP MATERIALIZED VIEW largest")
    shop.run(f"CREATE MATERIALIZED VIEW counted AS {count}")
    shop.check(count, source="counted")
    assert shop.db.refresh().rebuilt == ["totals"]


def test_a_duplicate_key_keeps_its_aggregates_stale_and_says_so(shop):
    shop.run("CREATE MATERIALIZED VIEW plain AS SELECT shop_id, count(*), sum(paid), avg(copies) FROM sales GROUP BY 1")
    shop.run(f"INSERT INTO shop VALUES (10, 'Whitby', 'Yorkshire', 'East'); {NEW_SALE}")
    shop.check(TOTALS, source="plain")
    report = shop.db.refresh()
    assert report.merged == ["plain"]
    assert "10 is there more than once" in report.failed["totals"]
    shop.run("DELETE FROM shop WHERE region = 'East'")
    assert sorted(shop.db.refresh().rebuilt) == ["largest", "totals"]


def test_the_log_is_folded_in_before_it_grows_large(twin):
    twin.run("""
        CREATE TABLE f AS SELECT i, i % 5 AS k FROM range(1000000) t(i);
        CREATE MATERIALIZED VIEW v AS SELECT k, sum(i) FROM f GROUP BY k
    """)
    for start in range(0, 400_000, 40_000):
        twin.run(f"DELETE FROM f WHERE i >= {start} AND i < {start + 40_000}")
        assert twin.db.sql("SELECT count(*) FROM _rolap.log_1").fetchone()[0] <= 100_000
    twin.check("FROM v", source="v")


def test_a_large_aggregate_is_refreshed_in_place(twin):
    twin.run("""
        CREATE TABLE f AS SELECT i, i % 20000 AS k FROM range(60000) t(i);
        CREATE MATERIALIZED VIEW v AS SELECT k, sum(i), min(i), median(i % 3) FROM f GROUP BY k
    """)
    for change in (
        "INSERT INTO f FROM f LIMIT 50",
        "DELETE FROM f WHERE i < 20 OR k = 30",
        "INSERT INTO f FROM f LIMIT 9000",
    ):
        twin.run(change)
        assert twin.db.refresh().merged == ["v"]
        twin.check("SELECT k % 100, sum(i), min(i), median(i % 3) FROM f GROUP BY 1", source="v")
    assert twin.db.status().aggregates[0].rows == 19_999


class TestBetweenOpens:
    @pytest.mark.parametrize("read_only", [False, True])
    def test_an_untouched_file_is_not_scanned(self, file, scans, read_only):
        file.run(f"{NEW_SALE}; DELETE FROM sales WHERE receipt = 1; {NEW_SALE}")
        for _ in range(2):
            file.reopen(read_only=read_only)
            file.check(TOTALS, source="totals")
        assert scans == []

    @pytest.mark.parametrize("read_only", [False, True])
    def test_an_outside_append_is_merged(self, file, read_only):
        file.outside(NEW_SALE)
        file.reopen(read_only=read_only)
        assert file.check(TOTALS, source="totals").sources[0].pending == 1

    @pytest.mark.parametrize(
        "change",
        [
            "UPDATE sales SET paid = 1 WHERE receipt = 1",
            "CREATE TABLE new AS FROM sales WHERE receipt > 1; DROP TABLE sales; ALTER TABLE new RENAME TO sales",
        ],
    )
    def test_an_outside_change_is_noticed_even_with_the_old_file_time(self, file, change):
        file.db.close()
        before = file.path.stat()
        file.outside(change)
        os.utime(file.path, ns=(before.st_atime_ns, before.st_mtime_ns))
        file.reopen(read_only=True)
        file.check(TOTALS, source="base")

    def test_a_copy_is_checked_and_then_used(self, file, tmp_path, scans):
        file.db.close()
        shutil.copy(f"{file.path}.stamp", tmp_path / "copy.duckdb.stamp")
        file.reopen(shutil.copy(file.path, tmp_path / "copy.duckdb"))
        file.check(TOTALS, source="totals")
        assert scans

    @pytest.mark.parametrize("form", ["csv", "parquet"])
    def test_export_and_import(self, file, tmp_path, form):
        hard = (
            "SELECT shop_id, count(DISTINCT reader_id), median(paid), sum(receipt + 9e18::BIGINT) FROM sales GROUP BY 1"
        )
        file.run(f"CREATE MATERIALIZED VIEW hard AS {hard}; DELETE FROM sales WHERE receipt = 5")
        file.db.sql(f"EXPORT DATABASE '{tmp_path / 'backup'}' (FORMAT {form})")
        with duckdb.connect(tmp_path / "restored.duckdb") as other:
            other.execute(f"IMPORT DATABASE '{tmp_path / 'backup'}'")
        file.reopen(tmp_path / "restored.duckdb")
        file.check(TOTALS, source="totals")
        file.check(hard)
        assert file.db.refresh().ok
        file.check(hard, source="hard")

    @pytest.mark.parametrize("stamp", ["", "[]", '{"format": 1}', "\udcff"])
    def test_a_damaged_stamp_or_history_is_ignored(self, file, stamp):
        file.db.close()
        for suffix in ("stamp", "history"):
            Path(f"{file.path}.{suffix}").write_text(stamp, errors="surrogateescape")
        file.reopen()
        file.check(TOTALS, source="totals")
        assert file.db.status().aggregates[0].uses == 1

    @pytest.mark.parametrize(
        "damage", ['UPDATE _rolap.aggregate_1 SET "count(*)" = 1', "DROP TABLE _rolap.aggregate_1"]
    )
    def test_a_damaged_aggregate_is_not_used_and_verify_finds_it(self, file, damage):
        file.db.close()
        with duckdb.connect(file.path) as other:
            other.execute(damage)
        file.reopen()
        file.check(TOTALS, source="base")
        assert not file.db.verify().ok
        file.db.refresh(rebuild=True)
        assert file.db.verify().ok
        file.check(TOTALS, source="totals")

    def test_verify_compares_the_keys_too(self, file):
        file.db.sql("""UPDATE _rolap.aggregate_1 SET "shop.region" = 'West' WHERE "shop.region" = 'North'""")
        assert file.db.verify().differences[0].startswith("totals")

    def test_a_newer_format_is_refused(self, file):
        file.db.sql("UPDATE _rolap.format SET version = 2")
        with pytest.raises(rolap.OpenError, match="newer rolap"):
            file.reopen()
        duckdb.connect(file.path).close()
