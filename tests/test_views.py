"""CREATE, REFRESH and DROP MATERIALIZED VIEW, and EXPLAIN REWRITE."""

import duckdb
import pytest

import rolap

BY_REGION = "SELECT region, sum(paid) AS paid FROM sales JOIN shop USING (shop_id) GROUP BY ROLLUP (region)"


def names(db):
    return [aggregate.name for aggregate in db.status().aggregates]


def test_a_view_needs_no_model_and_is_read_through_its_aggregate(star):
    star.run(f"CREATE MATERIALIZED VIEW regions AS {BY_REGION}")
    star.check(BY_REGION, source="regions")
    star.check("FROM regions WHERE paid > 20 ORDER BY ALL", source="regions")


def test_a_view_with_computed_keys_answers_under_its_own_name(star):
    star.run("""
        CREATE MATERIALIZED VIEW v AS
        SELECT extract(year FROM day + INTERVAL 2 DAY), copies NOT IN (1, 2) AS many, sum(CASE WHEN paid > 9 THEN 1 END)
        FROM sales JOIN calendar USING (day_id) GROUP BY ALL
    """)
    star.check("FROM v", source="v")


def test_the_smallest_aggregate_answers_and_the_others_have_reasons(star):
    star.run(f"""
        CREATE MATERIALIZED VIEW shops AS SELECT shop_id, book_id, sum(paid) FROM sales GROUP BY ALL;
        CREATE MATERIALIZED VIEW regions AS {BY_REGION};
        CREATE MATERIALIZED VIEW days AS SELECT day_id, sum(paid) FROM sales GROUP BY ALL
    """)
    assert star.db.sql(f"EXPLAIN REWRITE {BY_REGION}").fetchall()[:3] == [
        ("Block 1: aggregate regions, reading 4 rows for the 11 of sales",),
        ("  days: it is not joined to shop; join that in, or group by sales.shop_id.",),
        ("  shops: it could answer, but regions is no larger.",),
    ]


def test_replace_and_drop(star):
    star.run(f"CREATE MATERIALIZED VIEW v AS {BY_REGION}")
    with pytest.raises(rolap.MaterializeError, match="exists already"):
        star.db.sql(f"CREATE MATERIALIZED VIEW V AS {BY_REGION}")
    star.db.sql("CREATE MATERIALIZED VIEW IF NOT EXISTS v AS SELECT count(*) FROM sales")
    star.check("FROM v", source="v")
    star.run("CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT count(*) FROM sales")
    star.check("FROM v", source="v")
    star.run("DROP MATERIALIZED VIEW v; DROP MATERIALIZED VIEW IF EXISTS v")
    star.check("SHOW ALL TABLES")
    with pytest.raises(rolap.MaterializeError, match="no aggregate 'v'"):
        star.db.sql("DROP MATERIALIZED VIEW v")


@pytest.mark.parametrize("replacement", ["SELECT sum(title::INT) FROM sales JOIN book USING (book_id)", "FROM v"])
def test_a_failed_replacement_keeps_the_old_view(star, replacement):
    star.run(f"CREATE MATERIALIZED VIEW v AS {BY_REGION}")
    with pytest.raises(rolap.MaterializeError):
        star.db.sql(f"CREATE OR REPLACE MATERIALIZED VIEW v AS {replacement}")
    star.check("FROM v", source="v")


def test_the_users_own_objects_are_never_replaced_or_dropped(star):
    with pytest.raises(rolap.MaterializeError, match="already a table shop"):
        star.db.sql(f"CREATE OR REPLACE MATERIALIZED VIEW shop AS {BY_REGION}")
    star.db.sql(f"CREATE MATERIALIZED VIEW v AS {BY_REGION}; CREATE OR REPLACE VIEW v AS SELECT 42")
    star.db.sql("DROP MATERIALIZED VIEW v")
    assert star.db.sql("FROM v").fetchall() == [(42,)]


@pytest.mark.parametrize(
    ("definition", "reason"),
    [
        ("SELECT * FROM sales", "does not aggregate"),
        ("SELECT list(paid) FROM sales", "order of the rows"),
        ("SELECT approx_quantile(paid, 0.5) FROM sales", "sketches"),
        ("SELECT sum(paid * random()) FROM sales", "volatile"),
        ("SELECT count(*) FROM sales JOIN calendar USING (day_id) WHERE day < current_date", "changes with time"),
        ("SELECT count(*) FROM sales WHERE shop_id IN (SELECT shop_id FROM shop)", "subquery"),
        ("SELECT count(*) FROM sales FULL JOIN shop USING (shop_id)", "inner and left"),
        ("SELECT sum(paid) FROM sales JOIN shop ON sales.shop_id < shop.shop_id", "equal columns"),
        ("SELECT sum(paid) FROM sales JOIN calendar ON day_id_of_sale = month", "day_id_of_sale"),
        ("SELECT sum(paid) FROM sales JOIN calendar ON copies = month", r"\(month\) of calendar is not unique: 1 is"),
        ("SELECT count(*) FROM sales USING SAMPLE 3", "sample"),
        ("SELECT count(*) FROM sales UNION ALL SELECT count(*) FROM shop", "more than one block"),
        ("SELECT count(*) FROM sales WHERE copies = ?", "no parameters"),
    ],
)
def test_what_cannot_be_materialized_is_refused_with_the_reason(star, definition, reason):
    with pytest.raises(rolap.Error, match=reason):
        star.db.sql(f"CREATE MATERIALIZED VIEW v AS {definition}")
    star.check("SHOW ALL TABLES")


def test_keys_are_unique_only_as_the_join_compares_them(twin):
    twin.run("""
        CREATE TABLE f AS SELECT 1 AS k, 'a' AS name FROM range(5);
        CREATE TABLE digits AS FROM (VALUES ('1'), ('01')) AS t(k);
        CREATE TABLE cased (name VARCHAR COLLATE NOCASE);
        INSERT INTO cased VALUES ('a'), ('A')
    """)
    for join in ("digits ON f.k = digits.k", "cased USING (name)"):
        with pytest.raises(rolap.MaterializeError, match="not unique"):
            twin.db.sql(f"CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM f JOIN {join}")


def test_a_table_joined_twice_may_be_unique_for_only_one_join(twin):
    twin.run("CREATE TABLE d AS SELECT unnest(['1', '01']) AS k; CREATE TABLE f AS SELECT '1' AS a, 1 AS b, 5 AS x")
    with pytest.raises(rolap.MaterializeError, match="not unique"):
        twin.db.sql(
            "CREATE MATERIALIZED VIEW v AS SELECT sum(x) FROM f LEFT JOIN d ON a = d.k LEFT JOIN d AS e ON b = e.k"
        )


def test_odd_names_and_other_schemas(twin):
    twin.run("""
        CREATE SCHEMA "d w";
        CREATE TABLE "d w"."ça ""va"" ?" AS SELECT i % 3 AS "k.1", i AS "Total Qty", 'é' AS "{x}" FROM range(9) t(i);
        CREATE TABLE "商店" AS SELECT i AS "k.1", 'it''s ' || i AS "名;前" FROM range(3) t(i);
        CREATE MATERIALIZED VIEW "d w"."a 'view'" AS
        SELECT "名;前", "{x}", avg("Total Qty"), median("Total Qty") FROM "d w"."ça ""va"" ?" JOIN "商店" USING ("k.1")
        GROUP BY ALL;
        UPDATE "d w"."ça ""va"" ?" SET "Total Qty" = 70 WHERE "{x}" = 'é' AND "k.1" = 1
    """)
    twin.check("""FROM "d w"."a 'view'" """, source="aggregate")
    twin.run('USE "d w"')
    twin.check("""SELECT sum("Total Qty") FROM "ça ""va"" ?" WHERE "{x}" <> 'ü' AND "{x}" = 'é'""", source="aggregate")
    assert twin.db.refresh().merged == ["d w.a 'view'"]
    assert twin.db.verify().ok


def test_a_refused_view_leaves_the_transaction_open(star):
    star.run("BEGIN; DELETE FROM sales WHERE receipt = 1")
    with pytest.raises(rolap.MaterializeError, match="Can't materialize v: it does not aggregate"):
        star.db.sql("CREATE MATERIALIZED VIEW v AS FROM sales")
    star.run("COMMIT")
    star.check("SELECT count(*) FROM sales")


def test_a_view_made_in_a_transaction_goes_with_its_rollback(star):
    star.run(f"BEGIN; CREATE MATERIALIZED VIEW v AS {BY_REGION}")
    star.check(BY_REGION, source="v")
    star.run("ROLLBACK")
    star.check(BY_REGION, source="base")
    assert names(star.db) == []


@pytest.mark.parametrize("version", ["v1.0.0", "v1.4.0"])
def test_an_old_file_keeps_its_storage_version_and_other_tools_read_the_view(tmp_path, version):
    path = tmp_path / "old.duckdb"
    storage = "SELECT tags['storage_version'] FROM duckdb_databases() WHERE database_name = 'old'"
    with duckdb.connect(path, config={"storage_compatibility_version": version}) as duck:
        duck.execute("CREATE TABLE f AS SELECT i % 3 AS k, i % 7 AS x, i % 2 AS y FROM range(1000) t(i)")
        before = duck.execute(storage).fetchall()
    query = "SELECT k, count(DISTINCT (x, y)), median(x), arg_max(y, x + y / 2), round(stddev(x), 9) FROM f GROUP BY k"
    with rolap.connect(path) as db:
        db.sql(f"CREATE MATERIALIZED VIEW v AS {query}; DELETE FROM f WHERE x = 0; REFRESH MATERIALIZED VIEW v")
        result = db.sql("FROM v ORDER BY k", route="aggregate")
        rows = result.fetchall()
        assert [source.name for source in result.sources] == ["v"]
    with duckdb.connect(path) as duck:
        assert duck.execute("FROM v ORDER BY k").fetchall() == rows
        assert duck.execute(storage).fetchall() == before


def test_metadata_views_are_current(star):
    assert star.db.sql("FROM rolap_aggregates").fetchall() == []
    star.run(f"CREATE MATERIALIZED VIEW v AS {BY_REGION}; DELETE FROM sales WHERE receipt = 1")
    star.check(BY_REGION, source="v")
    listed = star.db.sql("SELECT name, fact, levels, rows, freshness, uses FROM rolap_aggregates").fetchall()
    assert listed == [("v", "sales", ["shop.region"], 4, "pending", 1)]
