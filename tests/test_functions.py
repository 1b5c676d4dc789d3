"""The aggregate functions that are merged from partials."""

import pytest

FACTS = """
    CREATE TABLE f AS
    SELECT i % 4 AS a, i % 3 AS b, i,
        CASE WHEN i % 11 > 0 THEN (hash(i) % 23)::INT - 11 END AS small,
        (hash(i, 1) % 40)::BIGINT * 230584300921369395 - 4611686018427387904 AS big,
        ((hash(i, 2) % 900)::INT / 100 - 3)::DECIMAL(7, 2) AS price,
        1e9 + hash(i, 3) % 1000 / 1000 AS level,
        'name ' || hash(i, 4) % 50 AS name,
        DATE '2025-01-01' + (hash(i, 5) % 60)::INT AS day
    FROM range(600) t(i)
"""
CALLS = [
    "count(DISTINCT small), count(DISTINCT big), count(DISTINCT name), count(DISTINCT (name, small))",
    "sum(DISTINCT small), avg(DISTINCT price), sum(big), avg(big), sum(level)",
    "median(small), median(price), median(day), median(name), median(level)",
    "quantile_cont(price, [0, 0.1, 0.35, 0.75, 1]), quantile_cont(day, 0.3), quantile_cont(small, 0.99)",
    "quantile_disc(price, [0, 0.1, 0.7, 1]), quantile(name, 0.5), percentile_cont(0.9) WITHIN GROUP (ORDER BY price)",
    "stddev(level), var_pop(level), var_samp(small), stddev_pop(price), var_pop(0.1)",
    "corr(level, small), covar_samp(level, price), regr_slope(small, price), regr_intercept(price, small)",
    "regr_r2(small, price), regr_count(small, price), regr_avgx(small, price), regr_sxy(small, price), corr(small, 1)",
    "count_if(small > 0), bool_and(small < 11), bool_or(small = 3), bit_or(small), bit_and(i | 64)",
    "arg_min(name, i), arg_max(small, i), min(name), max(day)",
    "sum(price) FILTER (small > 0), count(DISTINCT name) FILTER (small > 0), median(small) FILTER (price > 0)",
]


@pytest.mark.parametrize("calls", CALLS)
def test_rolled_up_through_every_kind_of_change(twin, calls):
    def check(source):
        twin.check(f"SELECT a, b, {calls} FROM f GROUP BY CUBE (a, b)", source=source, tolerance=1e-6)
        twin.check(f"SELECT {calls} FROM f WHERE a = 9", source=source)
        twin.check(f"SELECT a FROM f GROUP BY a HAVING row({calls}) IS NOT NULL", source=source)

    twin.run(f"{FACTS}; CREATE MATERIALIZED VIEW v AS SELECT a, b, {calls} FROM f GROUP BY ALL")
    check("v")
    twin.run("INSERT INTO f SELECT * REPLACE (i + 600 AS i, 'new ' || i AS name, a + 1 AS a) FROM f WHERE i < 9")
    check("v")
    twin.run("DELETE FROM f WHERE a = 4 OR i % 17 = 0")
    check(None)
    assert twin.db.verify().ok
    assert twin.db.refresh().merged == ["v"]
    check("v")
    assert twin.db.verify().ok


def test_sparse_sets_are_lists_and_dense_ones_bitmaps(twin):
    twin.run("""
        CREATE TABLE f AS SELECT i // 4 AS k, i // 2 AS many, i % 3 AS few FROM range(4000) t(i);
        CREATE MATERIALIZED VIEW v AS SELECT k, count(DISTINCT many), count(DISTINCT few) FROM f GROUP BY k
    """)
    stored = twin.db.sql("SELECT column_type FROM (DESCRIBE _rolap.aggregate_1) WHERE column_name LIKE 'distinct%'")
    assert stored.fetchall() == [("INTEGER[]",), ("BIT",)]
    twin.check("SELECT k % 7, count(DISTINCT many), count(DISTINCT few) FROM f GROUP BY ROLLUP (1)", source="v")


def test_more_new_values_than_a_bitmap_has_room_for(twin):
    query = "SELECT k, count(DISTINCT x) FROM f GROUP BY k"
    twin.run(
        f"CREATE TABLE f AS SELECT i % 2 AS k, i % 5 AS x FROM range(900) t(i); CREATE MATERIALIZED VIEW v AS {query}"
    )
    twin.run("INSERT INTO f SELECT 0, i FROM range(500) t(i)")
    twin.check(query, source="base")
    assert twin.db.refresh().rebuilt == ["v"]
    twin.check(query, source="v")


def test_a_summary_as_large_as_the_data_is_built_and_passed_over(twin):
    twin.run("CREATE TABLE f AS SELECT i % 2 AS k, i AS x FROM range(3000) t(i)")
    ((said,),) = twin.db.sql("CREATE MATERIALIZED VIEW v AS SELECT k, median(x), sum(x) FROM f GROUP BY k")
    assert "about as large as the data" in said
    assert "about as large" in str(twin.check("SELECT median(x) FROM f", route="auto", source="base"))
    twin.check("SELECT median(x) FROM f", route="aggregate", source="v")
    twin.check("SELECT sum(x) FROM f", route="auto", source="v")


def test_sums_that_outgrow_their_column(twin):
    twin.run("""
        CREATE TABLE f AS SELECT i % 2 AS k, i AS x FROM range(40000) t(i);
        CREATE MATERIALIZED VIEW v AS SELECT x // 2 AS pair, sum(x) FROM f GROUP BY 1;
        INSERT INTO f SELECT 0, 9223372036854775807 FROM range(3)
    """)
    twin.check("SELECT sum(x) FROM f", source="v")
    assert twin.db.refresh().ok
    twin.check("SELECT sum(x) FROM f", source="v")


@pytest.mark.parametrize("outlier", ["1e20", "'inf'", "'nan'"])
def test_floating_sums_never_retract(twin, outlier):
    twin.run(f"""
        CREATE TABLE f (k INT, x DOUBLE);
        INSERT INTO f VALUES (1, 1.5), (1, {outlier}), (2, 3);
        CREATE MATERIALIZED VIEW v AS SELECT k, sum(x) FROM f GROUP BY k;
        DELETE FROM f WHERE x > 100
    """)
    assert "can't retract" in str(twin.check("SELECT sum(x) FROM f", source="base"))
    twin.check("SELECT count(x) FROM f", source="v")
    twin.db.refresh()
    twin.check("SELECT sum(x) FROM f", source="v")
