"""Each feature of rewriting, on the bookshop star: DuckDB's answer, from the source that is named."""

import datetime

import pytest

import rolap
from rolap import planner

STAR = "sales JOIN shop USING (shop_id) JOIN book USING (book_id)"
FLAT = "SELECT sales.*, region, genre, price, upper(county) AS county FROM " + STAR


@pytest.fixture
def shop(star):
    star.run(f"""
        CREATE VIEW flat AS {FLAT};
        CREATE MATERIALIZED VIEW v AS
        SELECT region, county, genre, price, day_id, sum(paid), avg(copies), min(paid), max(copies)
        FROM {STAR} GROUP BY ALL
    """)
    return star


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT region, genre, grouping(region, genre), sum(paid) FROM {STAR} GROUP BY CUBE (region, genre)",
        f"SELECT region r, genre, count(*) FROM {STAR} GROUP BY GROUPING SETS (ROLLUP (r, 2), CUBE (genre), ())",
        f"SELECT lower(region), count(*) FROM {STAR} GROUP BY lower(region) HAVING lower(region) <> 'south'",
        f"SELECT DISTINCT region, genre FROM {STAR} ORDER BY 2, 1 NULLS FIRST",
        f"SELECT genre, sum(copies) AS copies FROM {STAR} GROUP BY ALL HAVING copies > 8 ORDER BY copies",
        f"SELECT -price AS price, count(*) FROM {STAR} GROUP BY price ORDER BY price + 0",
        f"SELECT genre, sum(paid) / sum(sum(paid)) OVER (), count(*) OVER () FROM {STAR} GROUP BY 1",
        f"SELECT county, sum(paid) s FROM {STAR} GROUP BY 1 QUALIFY rank() OVER (ORDER BY s DESC) <= 2",
        f'SELECT region AS "shop.region", sum(paid) "sum(x)" FROM {STAR} GROUP BY 1 HAVING "sum(x)" > 30',
        f"SELECT county, lag(max(copies) IGNORE NULLS) OVER w FROM {STAR} GROUP BY 1 WINDOW w AS (ORDER BY county)",
        "SELECT s.region, count(*) FROM book b, shop s, sales f WHERE f.shop_id = s.shop_id AND b.book_id = f.book_id "
        "GROUP BY 1",
        "FROM sales JOIN shop USING (shop_id) SELECT sum(paid)",
        "SELECT sum(paid) FROM (FROM sales, shop WHERE sales.shop_id = shop.shop_id)",
        "SELECT c.day_id, count(*) FROM sales f LEFT JOIN calendar c ON f.day_id = c.day_id GROUP BY 1 ORDER BY day_id",
        "SELECT region, count(*) FROM shop RIGHT JOIN sales USING (shop_id) GROUP BY 1",
        "SELECT year, week, sum(paid) FROM sales NATURAL LEFT JOIN calendar GROUP BY ROLLUP (1, 2)",
        f"SELECT sum(price), count(DISTINCT county), median(price), sum(copies * price) FROM {STAR}",
        f"SELECT region FROM {STAR} GROUP BY 1 HAVING median(price) > 6 AND stddev(price) > 0",
        f"SELECT sum(paid) FILTER (genre = 'novel'), count(*) FILTER (WHERE region IS NULL) FROM {STAR}",
        f"SELECT sum(CASE genre WHEN 'novel' THEN paid WHEN 'poetry' THEN copies ELSE 0 END) FROM {STAR}",
        "SELECT count(*) FROM sales WHERE day_id IN (SELECT day_id FROM calendar WHERE year = 2020)",
        "SELECT count(*) FROM sales s WHERE EXISTS (FROM calendar c WHERE c.day_id = s.day_id AND month = 1)",
        "SELECT count(*) FROM sales JOIN (SELECT day_id, count(*) n FROM calendar GROUP BY 1) USING (day_id)",
        "SELECT (SELECT sum(paid) FROM sales), (SELECT count(*) FROM sales) + 1",
        "SELECT day_id FROM sales GROUP BY 1 HAVING sum(paid) > (SELECT sum(paid) / 4 FROM sales)",
        "SELECT count(*) FROM sales UNION ALL SELECT max(copies) FROM sales ORDER BY 1",
        "SELECT county, sum(paid) FROM flat WHERE genre = 'novel' GROUP BY ALL",
        "WITH sales AS (FROM sales WHERE day_id > 1) SELECT sum(paid) FROM sales",
        f"WITH t(a, b) AS (SELECT region, paid FROM {STAR}) SELECT a, sum(b) FROM t GROUP BY a",
        "PIVOT flat ON genre USING sum(paid) GROUP BY region ORDER BY region",
        "PIVOT flat ON genre IN ('novel', 'none'), county USING count(*), sum(paid) AS s GROUP BY region",
        "FROM (SELECT region, genre, paid FROM flat) PIVOT (sum(paid) FOR genre IN ('novel', 'poetry'))",
        "SELECT sum(paid)::double, extract(year FROM DATE '2020-01-01' + INTERVAL 3 DAY) FROM sales -- note",
    ],
)
def test_rewritten(shop, sql):
    shop.check(sql, source="v")


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT * FROM sales", "fact rows themselves"),
        ("SELECT reader_id, count(*) FROM sales GROUP BY 1", "not grouped by sales.reader_id"),
        ("SELECT max(paid) FROM sales", "does not store max(sales.paid)"),
        ("SELECT count(*) FROM sales USING SAMPLE 100%", "sample"),
        ("SELECT approx_count_distinct(day_id) FROM sales", "sketches"),
        ("SELECT count(*) FROM sales WHERE random() < 2", "volatile"),
        ("SELECT list(day_id ORDER BY receipt) FROM sales", "order of the rows"),
        ("SELECT DISTINCT day_id, count(*) OVER () FROM sales", "each row"),
        ("SELECT town, count(*) FROM shop LEFT JOIN sales USING (shop_id) GROUP BY 1", "optional side"),
        ("SELECT max(COLUMNS('copies')) FROM sales", "plain columns"),
        ("SELECT weighted_avg(paid, copies) FROM sales", "macro"),
        ("SELECT (SELECT count(*) FROM sales s WHERE s.day_id = c.day_id) FROM calendar c", "block's own tables"),
        ("SELECT to_json(struct_pack(day_id)) FROM sales GROUP BY day_id", "plain columns"),
        ("SELECT list_transform([1], lambda DAY_ID: day_id) FROM sales GROUP BY day_id", "plain columns"),
        ("SELECT count(*) FROM (SELECT regexp_split_to_table('a b', ' '), paid FROM sales)", "several rows"),
        ("SELECT count(*) FROM (SELECT (SELECT sum(paid)) FROM sales)", "fact rows themselves"),
        (
            "SELECT sum(copies) AS shop_id, shop.shop_id FROM sales LEFT JOIN shop USING (shop_id)"
            " GROUP BY shop.shop_id HAVING shop_id > 10",
            "two columns are named",
        ),
        (f"SELECT count(*) FROM {STAR} WHERE genre IN ('a', 'b', NULL) AND genre = 'novel'", "lists NULL"),
        ("SELECT day_id + 1 AS day_id FROM sales GROUP BY day_id + 1 HAVING day_id + 1 > 4", "both a column"),
        ("FROM sales, book SELECT sum(paid)", "not joined"),
        ("SELECT sum(paid) FROM sales f JOIN shop s JOIN shop r USING (region) ON s.shop_id = f.shop_id", "nested"),
        ("SELECT sum(paid) * 1_000 FROM sales", "differently"),
    ],
)
def test_refused_with_a_reason(shop, sql, reason):
    plan = shop.check(sql, source="base")
    assert plan.sql == sql
    assert reason in str(plan)


def test_routes(shop):
    shop.check("SELECT count(*) FROM sales", route="auto", source="v")
    shop.check("SELECT count(*) FROM sales", route="base", source="base")
    with pytest.raises(rolap.QueryError, match="Did you mean 'aggregate'"):
        shop.db.sql("SELECT 1", route="agregate")


def test_parameters(shop):
    sql = f"SELECT ? AS tag, sum(paid) * ? FROM {STAR} WHERE genre = ? HAVING count(*) > ? LIMIT ?"
    shop.check(sql, ["a", 2, "novel", 1, 5], source="v")
    shop.check(sql, [1, 0.5, "poetry", 0, 1], source="v")
    shop.check(f"SELECT count(*) FROM {STAR} WHERE genre = $G OR region = $g", {"g": "North"}, source="v")
    with pytest.raises(rolap.QueryError):
        shop.db.sql(sql, ["too few"])


def test_queries_inside_writes(shop, tmp_path):
    query = f"SELECT genre, sum(paid) FROM {STAR} GROUP BY 1 ORDER BY 1"
    for statement in (f"CREATE TABLE t AS {query}", f'INSERT INTO t (genre, "sum(paid)") ({query})'):
        shop.duck.execute(statement)
        assert [source.name for source in shop.db.sql(statement).sources] == ["v"]
    shop.check("FROM t")
    copy = f"COPY ({query}) TO '{tmp_path / 'out.csv'}' (HEADER)"
    assert [source.name for source in shop.db.explain(copy).sources] == ["v"]
    assert not (tmp_path / "out.csv").exists()
    assert [source.name for source in shop.db.sql(copy).sources] == ["v"]
    assert (tmp_path / "out.csv").read_text() == "genre,sum(paid)\nnovel,67.97\npoetry,93.60\n"


@pytest.mark.parametrize(
    ("clauses", "plans"),
    [
        ("WHERE day_id >= 2 + {} - 1 GROUP BY genre", 1),
        ("WHERE make_date(day_id, 1, 1) < make_date(1 + {}, 1, 1) GROUP BY genre", 1),
        ("WHERE genre <> lower('NOVEL' || repeat('S', {} - 1)) GROUP BY genre", 1),
        ("GROUP BY genre HAVING count(1) > {} * 2", 1),
        ("GROUP BY genre ORDER BY genre LIMIT {}", 1),
        ("GROUP BY genre ORDER BY genre LIMIT 1 OFFSET {}", 1),
        ("WHERE day_id > 2.55::DECIMAL(8, {}) + 0.4 GROUP BY genre", 3),
        ("GROUP BY genre, ROLLUP (day_id, day_id > 2) HAVING day_id > {}", 3),
    ],
)
def test_other_constants_share_a_plan_where_that_is_safe(shop, monkeypatch, clauses, plans):
    made, rewrite = [], planner.rewrite
    monkeypatch.setattr(planner, "rewrite", lambda *arguments: made.append(arguments) or rewrite(*arguments))
    for constant in 1, 2, 3:
        sql = f"SELECT genre, sum(paid) FROM {STAR} {clauses.format(constant)}"
        shop.check(sql, source="v")
    assert sum(text.sql.startswith("SELECT genre") and route == "aggregate" for text, route, *_ in made) == plans


@pytest.mark.parametrize("item", ["?", "?::VARCHAR", "nullif(?, 'c')"])
def test_a_null_parameter_in_a_list_is_refused_like_null(shop, item):
    sql = f"SELECT count(*) FROM {STAR} WHERE genre IN ('a', 'b', {item}) AND genre = 'novel'"
    for value, source in [("novel", "v"), (None, "base"), ("x", "v")]:
        shop.check(sql, [value], source=source)


def test_a_long_text_on_few_facts_is_planned_once_it_has_taken_as_long(shop):
    sql = f"SELECT genre, sum(paid) FROM {STAR} WHERE day_id IN ({', '.join(map(str, range(300)))}) GROUP BY genre"
    assert "so long a text" in str(shop.check(sql, route="auto", source="base"))
    shop.check(sql, source="v")
    for _ in range(1000):
        if shop.db.sql(sql).fetchall() and shop.db.explain(sql).sources[0].name == "v":
            break
    shop.check(sql, route="auto", source="v")


def test_sqlglots_compiled_build_is_named_as_the_reason(shop, monkeypatch):
    monkeypatch.setattr("rolap.query.dialect.SQLGLOTC_INSTALLED", True)
    assert "uninstall sqlglotc" in str(shop.check("SELECT sum(paid) FROM sales", source="base"))
    with pytest.raises(rolap.MaterializeError, match="uninstall sqlglotc"):
        shop.db.sql("CREATE MATERIALIZED VIEW w AS SELECT sum(copies) FROM sales")


def test_planning_never_runs_a_write(shop):
    moved = "WITH gone AS (DELETE FROM sales WHERE shop_id = 10 RETURNING *) SELECT count(*) AS n FROM gone"
    shop.db.explain(f"CREATE TABLE archive AS {moved}")
    with pytest.raises(rolap.Error):
        shop.db.sql(f"CREATE MATERIALIZED VIEW w AS {moved}")
    with pytest.raises(rolap.MaterializeError, match="writes"):
        shop.db.materialize(workload=[moved], dry_run=True)
    shop.check("FROM sales")
    shop.run(f"CREATE TABLE archive AS {moved}")
    shop.check("SELECT n, (SELECT count(*) FROM sales) FROM archive")


def test_a_long_text_that_copies_does_so_once(shop, tmp_path):
    copy = f"COPY (SELECT 1 AS p, 2 AS x) TO '{tmp_path}' (FORMAT parquet, PARTITION_BY p, APPEND)"
    sql = f"WITH w AS ({copy}) SELECT count(*) FROM sales WHERE day_id IN ({', '.join(map(str, range(300)))})"
    shop.db.explain(sql)
    result = shop.db.sql(sql)
    assert result.fetchall() == result.fetchall()
    assert len(list(tmp_path.rglob("*.parquet"))) == 1


def test_planning_never_ends_a_transaction(shop):
    shop.run("BEGIN; CREATE TABLE t AS SELECT count(*) FROM sales WITH NO DATA")
    shop.check("SELECT count(*) FROM sales s WHERE day_id = ANY (SELECT day_id FROM calendar WHERE month = s.day_id)")
    shop.run("COMMIT")
    shop.check("FROM t")


def test_errors_point_into_the_users_text(shop):
    with pytest.raises(rolap.QueryError, match=r"LINE 2: FROM sales GROUP BY nope"):
        shop.db.sql("SELECT count(*)\nFROM sales GROUP BY nope")
    with pytest.raises(rolap.QueryError, match="nope"):
        shop.db.explain("SELECT nope FROM sales")


def test_a_sequence_advances_once(shop):
    shop.run("CREATE SEQUENCE s; CREATE VIEW next AS SELECT nextval('s') AS n")
    shop.db.explain("SELECT n, (SELECT count(*) FROM sales) FROM next")
    result = shop.db.sql("SELECT n, (SELECT count(*) FROM sales) FROM next")
    assert result.fetchall() == result.fetchall() == [(1, 11)]


class TestFailingExpressions:
    """The orphan's code is not a number, and the query's join drops it before the cast."""

    QUERY = "SELECT count(*) FROM f JOIN d USING (k) WHERE code::INT + weight > 0"

    @pytest.fixture
    def codes(self, twin):
        twin.run("""
            CREATE TABLE d AS SELECT 1 AS k, 1 AS weight;
            CREATE TABLE f AS FROM (VALUES (1, '12'), (1, '13'), (2, 'n/a')) AS t(k, code);
            CREATE MATERIALIZED VIEW v AS SELECT code, weight, count(*) FROM f JOIN d USING (k) GROUP BY ALL
        """)
        return twin

    def test_the_users_text_decides(self, codes):
        assert codes.db.sql(self.QUERY).fetchall() == [(2,)]

    def test_a_transaction_is_not_put_at_risk(self, codes):
        codes.run("BEGIN; INSERT INTO f VALUES (1, '5')")
        assert "could fail" in str(codes.check(self.QUERY, source="base"))
        codes.check("SELECT count(*) FROM f WHERE code = '5'", source="v")
        codes.run("COMMIT")


class TestFilteredViews:
    @pytest.mark.parametrize(
        ("stored", "asked", "serves"),
        [
            ("copies >= 2", "copies > 2", True),
            ("copies > 2", "copies >= 2", False),
            ("copies BETWEEN 2 AND 5", "copies IN (2, 4) OR 3 = copies", True),
            ("copies IN (1, 2)", "copies IN (1, 3)", False),
            ("copies IS NOT NULL", "copies < 3", True),
            ("copies < 2 OR copies > 4", "copies >= 5 AND day_id = 2", True),
            ("copies <> 3", "copies = 4", True),
            ("paid > 10 AND copies > 1", "10 < paid AND copies > 2", True),
            ("paid > 10", "paid > 11", False),  # paid is no key, so the rest can't be filtered
            ("copies > 2", "true", False),
        ],
    )
    def test_implication(self, star, stored, asked, serves):
        star.run(
            f"CREATE MATERIALIZED VIEW v AS SELECT copies, day_id, sum(paid) FROM sales WHERE {stored} GROUP BY ALL"
        )
        star.check(f"SELECT sum(paid) FROM sales WHERE {asked}", source="v" if serves else "base")

    def test_a_cached_plan_is_not_used_for_constants_that_it_does_not_fit(self, star):
        star.run("CREATE MATERIALIZED VIEW v AS SELECT copies, sum(paid) FROM sales WHERE copies > 2 GROUP BY ALL")
        for least, source in [(3, "v"), (1, "base"), (4, "v"), (0, "base")]:
            star.check(f"SELECT sum(paid) FROM sales WHERE copies > {least}", source=source)
            star.check("SELECT sum(paid) FROM sales WHERE copies > ?", [least], source=source)


class TestTimeGrain:
    @pytest.fixture
    def events(self, twin):
        twin.run("""
            CREATE TABLE f AS
            SELECT TIMESTAMP '2024-12-20' + INTERVAL (i * 7) HOUR AS ts, ts::DATE AS d, i AS x FROM range(500) t(i)
        """)
        return twin

    @pytest.mark.parametrize(
        ("key", "expression", "serves"),
        [
            ("ts::DATE", "date_trunc('week', ts)", True),
            ("ts::DATE", "dayname(ts)", True),
            ("ts::DATE", "hour(ts)", False),
            ("ts::DATE", "ts >= current_date - 7", True),
            ("ts::DATE", "ts <= '2025-01-05'", False),
            ("date_trunc('month', ts)", "extract(quarter FROM ts::DATE)", True),
            ("date_trunc('month', ts)", "strftime(ts, '%Y-%m')", True),
            ("date_trunc('month', ts)", "strftime(ts, '%Y-%m-%d')", False),
            ("date_trunc('month', ts)", "ts >= '2025-01-01' AND ts < DATE '2025-03-01'", True),
            ("date_trunc('month', ts)", "ts BETWEEN '2025-01-01' AND '2025-01-31'", False),
            ("date_trunc('month', d)", "d BETWEEN '2025-01-01' AND '2025-01-31'", True),
            ("date_trunc('month', d)", "'2025-01-31' < d", True),
            ("date_trunc('month', d)", "d = '2025-01-01'", False),
            ("date_trunc('month', d)", "week(d)", False),
            ("date_trunc('week', d)", "isoyear(d)", True),
            ("date_trunc('week', d)", "year(d)", False),
            ("date_trunc('week', d)", "date_trunc('month', d)", False),
            ("year(d)", "date_part('year', d)", True),
        ],
    )
    def test_coarser(self, events, key, expression, serves):
        events.run(f"CREATE MATERIALIZED VIEW v AS SELECT {key}, sum(x) FROM f GROUP BY 1")
        events.check(f"SELECT {expression}, sum(x) FROM f GROUP BY 1", source="v" if serves else "base")

    @pytest.mark.parametrize(("unit", "source"), [("hour", "base"), ("MS", "base"), ("day", "v"), ("months", "v")])
    def test_hours_of_a_date_are_left_to_duckdb(self, events, unit, source):
        events.run(f"CREATE MATERIALIZED VIEW v AS SELECT date_trunc('{unit}', d), sum(x) FROM f GROUP BY 1")
        events.check(f"SELECT sum(x) FROM f WHERE date_trunc('{unit}', d) = TIMESTAMP '2025-01-01'", source=source)

    def test_each_bound_is_checked_anew(self, events):
        events.run("CREATE MATERIALIZED VIEW v AS SELECT date_trunc('month', d), sum(x) FROM f GROUP BY 1")
        for day, source in [(1, "v"), (2, "base"), (1, "v")]:
            events.check(f"SELECT sum(x) FROM f WHERE d >= DATE '2025-02-0{day}'", source=source)
            events.check("SELECT sum(x) FROM f WHERE d >= ?", [datetime.date(2025, 2, day)], source=source)


class TestMeaning:
    @pytest.mark.parametrize(
        ("expression", "change", "reason"),
        [
            ("x / 2", "SET integer_division = true", "integer_division"),
            ("at_::DATE", "SET TimeZone = 'Asia/Tokyo'", "TimeZone"),
            ("name", "SET default_collation = 'nocase'", "default_collation"),
            ("twice(x)", "CREATE OR REPLACE MACRO twice(a) AS a * 3", "macro twice()"),
            ("twice(x)", "CREATE TEMP MACRO twice(a) AS 0", "macro twice()"),
            ("list_sort([x, 4])[1]", "SET default_order = 'DESC'", "default_order"),
            ("abs(x)", "CREATE MACRO abs(a) AS 7", "hides"),
        ],
    )
    def test_a_change_of_meaning_is_refused(self, twin, expression, change, reason):
        query = f"SELECT count(*), sum(x) FROM f GROUP BY {expression}"
        twin.run(f"""
            SET TimeZone = 'UTC';
            CREATE MACRO twice(a) AS a * 2;
            CREATE TABLE f AS SELECT i AS x, ['a', 'A'][i % 2 + 1] AS name,
                TIMESTAMPTZ '2025-01-01 00:00:00+00' + INTERVAL (i * 5) HOUR AS at_ FROM range(9) t(i);
            CREATE MATERIALIZED VIEW v AS {query}
        """)
        twin.check(query, source="v")
        twin.run(change)
        assert reason in str(twin.check(query, source="base"))

    def test_a_macros_default_argument_is_not_stored(self, star):
        star.run("CREATE MACRO least_copies(n := 1) AS n")
        with pytest.raises(rolap.MaterializeError, match="default argument"):
            star.db.sql("CREATE MATERIALIZED VIEW v AS SELECT sum(paid) FROM sales WHERE copies > least_copies()")

    def test_a_generated_column_can_change_with_a_setting(self, twin):
        twin.run("""
            SET TimeZone = 'UTC';
            CREATE TABLE f (k INT, ts TIMESTAMPTZ, d DATE AS (ts::DATE));
            INSERT INTO f VALUES (1, '2020-01-01 23:00:00+00');
            CREATE MATERIALIZED VIEW v AS SELECT d, sum(k) FROM f GROUP BY d
        """)
        twin.check("FROM v", source="v")
        twin.run("SET TimeZone = 'Asia/Tokyo'")
        twin.check("FROM v", source="base")

    def test_a_time_zone_does_not_matter_to_plain_dates(self, shop):
        shop.run("CREATE MATERIALIZED VIEW y AS SELECT year(day), count(*) FROM sales NATURAL JOIN calendar GROUP BY 1")
        shop.run("SET TimeZone = 'Asia/Tokyo'")
        shop.check("SELECT year(day), count(*) FROM sales NATURAL JOIN calendar GROUP BY 1", source="y")

    @pytest.mark.parametrize(
        "shadow",
        [
            "CREATE TEMP TABLE sales AS FROM sales LIMIT 3",
            "CREATE SCHEMA other; CREATE TABLE other.sales AS FROM sales LIMIT 3; USE other",
            "ATTACH ':memory:' AS other; CREATE TABLE other.sales AS FROM sales LIMIT 3; USE other",
        ],
    )
    def test_a_shadowed_table_is_not_the_fact_table(self, shop, shadow):
        shop.check("SELECT count(*) FROM sales", source="v")
        shop.run(shadow)
        shop.check("SELECT count(*) FROM sales", source="base")
        shop.check("SELECT count(*) FROM memory.main.sales", source="v")
        shop.check("SELECT count(*) FROM memory.main.flat")

    def test_values_that_are_equal_but_differ_stay_apart(self, twin):
        twin.run("""
            CREATE TABLE f (city VARCHAR COLLATE NOCASE, x DOUBLE, span INTERVAL);
            INSERT INTO f VALUES ('Paris', 0.0, '1 month'), ('PARIS', '-0.0', '30 days'), ('PARIS', 0.0, '30 days');
            CREATE MATERIALIZED VIEW v AS SELECT city, x, span, count(*) FROM f GROUP BY ALL
        """)
        for key in ("unicode(city[2])", "signbit(x)", "span::VARCHAR"):
            twin.check(f"SELECT {key}, count(*) FROM f GROUP BY 1", source="v")
        twin.check("SELECT count(*), count(DISTINCT city) FROM f WHERE city = 'paris' GROUP BY city", source="v")


@pytest.mark.parametrize(
    "condition",
    [
        f"day_id IN ({', '.join(map(str, range(40_000)))})",
        " OR ".join(f"day_id = {n}" for n in range(900)),
        "(" * 300 + "day_id = 1" + ")" * 300,
        "day_id" + " + 1" * 400 + " > 402",
    ],
    ids=["long list", "long chain", "deep brackets", "deep sum"],
)
def test_huge_conditions_still_get_duckdbs_answer(shop, condition):
    assert shop.check(f"SELECT count(*) FROM sales WHERE {condition}") is not None
