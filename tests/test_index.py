"""The index against plain DuckDB, on a star with enough rows to fill many nodes."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

import pytest

from rolap.index import build, cost
from rolap.index.levels import Axis, Level
from tests.oracle import Twin

MODEL = """
dimensions.shop = { key = "shop_id", hierarchies.place = ["region", "town"] }
dimensions.maker = { key = "maker_id", hierarchies.home = ["country"] }
dimensions.item = { key = "code", joins.maker = "maker_id" }
dimensions.day = { key = "day", hierarchies.months = ["year", "month"] }
cubes.sales.joins.shop = "shop_id"
cubes.sales.joins.item = "code"
cubes.sales.joins.day = "day"
cubes.sales.joins.shipped = { dimension = "day", on = "shipped_on" }
"""
DIMENSIONS = """
CREATE TABLE shop AS SELECT i::INTEGER AS shop_id, nullif('r' || i % 5, 'r4') AS region, 't' || i % 40 AS town,
    ['Red', 'RED', 'blue'][1 + i % 3] COLLATE NOCASE AS banner, [i] AS tags FROM range(300) AS r(i);
CREATE TABLE maker AS SELECT i AS maker_id, 'c' || i % 3 AS country FROM range(9) AS r(i);
CREATE TABLE item AS SELECT 'i' || i AS code, i % 10 AS maker_id, (i % 17 / 4)::DECIMAL(5, 2) AS price FROM range(500) AS r(i);
CREATE TABLE day AS SELECT d AS day, year(d) AS year, month(d) AS month FROM (SELECT DATE '2024-01-01' + i::INTEGER AS d FROM range(700) AS r(i))
"""  # noqa: E501
STAR = "sales JOIN shop USING (shop_id) JOIN item USING (code) LEFT JOIN maker USING (maker_id) JOIN day USING (day)"
TOTALS = f"SELECT region, country, count(*), sum(paid), min(paid), max(sold_at), avg(qty) FROM {STAR} GROUP BY ALL"


def facts(start: int, stop: int) -> str:
    """Some shops, items and days are orphans, and most columns have NULLs."""
    return f"""
        SELECT i AS id, nullif(hash(i, 1) % 310, 7)::INTEGER AS shop_id, 'i' || nullif(hash(i, 2) % 510, 3) AS code,
            DATE '2024-01-01' + (hash(i, 3) % 705)::INTEGER AS day,
            DATE '2024-01-01' + (hash(i, 4) % 700)::INTEGER AS shipped_on,
            nullif(hash(i, 5) % 20, 19)::INTEGER - 2 AS qty,
            CASE WHEN i % 11 > 0 THEN ((hash(i, 6) % 9000000)::INTEGER - 50000) * 0.01 END::DECIMAL(9, 2) AS paid,
            nullif(hash(i, 7) % 1000, 0) / 8 AS weight,
            TIMESTAMP '2024-01-01' + to_seconds((hash(i, 8) % 9000000)::BIGINT) AS sold_at,
            (hash(i, 9) % 1000)::BIGINT * 1000000000000000 AS big, (hash(i, 10) % 2000000000)::INTEGER AS large,
            ['web', 'Web', 'till', NULL][1 + i % 4] AS channel, i % 3 = 0 AS gift, [i] AS nested
        FROM range({start}, {stop}) AS r(i)
    """


def indexed(twin: Twin, folder: Path, rows: int) -> Twin:
    twin.run(f"{DIMENSIONS}; CREATE TABLE sales AS {facts(0, rows)}")
    (folder / "model.toml").write_text(MODEL)
    twin.db.define(folder / "model.toml")
    twin.db.index("sales")
    return twin


@pytest.fixture(scope="module")
def shared(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Twin]:
    """In three segments, and with threads even for a few nodes. Its tests only read."""
    with Twin() as twin, pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "SEGMENT_BYTES", 3_500_000)
        patch.setattr("rolap.index.selection._FEWEST_NODES_PER_THREAD", 1)
        yield indexed(twin, tmp_path_factory.mktemp("index"), 100_000)


@pytest.mark.parametrize(
    "sql",
    [
        TOTALS,
        "SELECT count(*) FROM sales",
        "SELECT count(*), sum(qty) FROM sales JOIN shop USING (shop_id) WHERE region = 'nowhere'",
        f"SELECT town, sum(qty * paid - 1.5), sum(weight * qty) FROM {STAR} WHERE region = 'r1' AND qty > 3 GROUP BY 1",
        f"SELECT year, region, grouping(year), sum(paid) FROM {STAR} GROUP BY CUBE (1, 2) HAVING count(*) > 9",
        f"SELECT town, rank() OVER (ORDER BY sum(paid)) FROM {STAR} WHERE month IN (1, 3, 5, 7, 9) GROUP BY town",
        f"SELECT sum(qty * price), count(DISTINCT town), median(qty), stddev(qty) FROM {STAR} WHERE country IS NULL",
        f"SELECT sum(paid) FILTER (WHERE gift), sum(CASE WHEN year = 2024 THEN paid ELSE 0 END) FROM {STAR}",
        f"SELECT year, count(DISTINCT id), median(paid), corr(paid, weight), bit_xor(id) FROM {STAR} GROUP BY 1",
        f"SELECT count(*) FROM {STAR} WHERE banner = 'rEd' AND year = 2025 AND channel = 'web' AND tags[1] > 9",
        f"SELECT banner::VARCHAR || '', count(*) FROM {STAR} WHERE banner > 'C' GROUP BY banner, encode(banner)",
        f"SELECT count(*) FROM {STAR} WHERE region = 'r1' OR country = 'c2'",
        f"SELECT code, shop_id, day, sum(paid) FROM {STAR} WHERE qty = 1 GROUP BY ALL",
        f"SELECT town, stddev(paid), var_pop(weight * 2), regr_avgx(qty, qty), avg(paid / 3) FROM {STAR} GROUP BY 1",
        f"SELECT year, variance(large + 1e12), sum(weight / (qty + 9)) FROM {STAR} GROUP BY ROLLUP (1)",
        f"SELECT code, shop_id, day, stddev_pop(paid), count(weight) FROM {STAR} WHERE qty = 1 GROUP BY ALL",
        "SELECT qty, var_samp(qty * 0.1) = 0, stddev(paid) FILTER (WHERE gift) FROM sales GROUP BY 1",
        "SELECT stddev(paid), regr_count(paid, paid) FROM sales WHERE id % 2 = 5 OR id < 0",
        "SELECT DISTINCT a.year, b.month FROM sales JOIN day a USING (day) JOIN day b ON b.day = shipped_on",
        "SELECT region, count(*) FROM sales LEFT JOIN shop USING (shop_id) WHERE town IS NULL GROUP BY 1",
        "SELECT n, sum(paid) FROM sales JOIN (SELECT DISTINCT month AS qty, year n FROM day) USING (qty) GROUP BY 1",
        "SELECT count(*) FROM sales WHERE shop_id IN (SELECT shop_id FROM shop WHERE town = 't3') AND weight > 9.5",
        "SELECT date_trunc('month', sold_at), sum(qty) FROM sales WHERE sold_at >= '2024-03-01' GROUP BY 1",
        "SELECT gift, sum(big), sum(big::HUGEINT * qty), avg(big), sum(large), max(big - large) FROM sales GROUP BY 1",
        f"SELECT id, town, paid * 2 AS twice FROM {STAR} WHERE town = 't7' AND qty = 2 ORDER BY twice, id LIMIT 20",
        "SELECT * EXCLUDE (nested, tags), -id AS n FROM sales JOIN shop USING (shop_id) WHERE id < 50 ORDER BY n",
        "SELECT id, channel, weight, gift FROM sales WHERE paid BETWEEN 10 AND 99.5 ORDER BY 1",
    ],
)
def test_the_index_answers(shared: Twin, sql: str) -> None:
    shared.check(sql, route="index", source="index", case_blind="GROUP BY banner" in sql)


@pytest.mark.parametrize("seed", range(3))
def test_comparisons_with_wide_numbers(shared: Twin, seed: int) -> None:
    rng = Random(seed)
    rows = shared.duck.sql("SELECT paid, id, large, sold_at::VARCHAR FROM sales WHERE paid NOTNULL LIMIT 99").fetchall()
    constants = {
        "paid": lambda: rng.choice([f"{rng.choice(rows)[0]}{rng.choice(['', '4', '5', 'e0'])}", "-1", "1e30", "NULL"]),
        "id": lambda: rng.choice([f"{rng.randrange(-9, 110_000)}{rng.choice(['', '.5'])}", "99999999999999999999"]),
        "large": lambda: rng.choice([f"{rng.choice(rows)[2]}", f"'{rng.choice(rows)[2]}'", "-5000000000"]),
        "sold_at": lambda: rng.choice([f"'{rng.choice(rows)[3]}'", "DATE '2024-02-01'", "'infinity'"]),
    }
    forms = ["{c} = {0}", "{c} <> {0}", "{c} < {0}", "{0} <= {c}", "{c} BETWEEN {0} AND {1}", "{c} NOT IN ({0}, {1})"]
    forms += ["({c} > {0} OR {c} IS NULL)", "NOT ({c} >= {0} AND {c} < {1})", "{c} IN ({0}, {1})"]
    for _ in range(25):
        columns = rng.choices(list(constants), k=rng.randint(1, 2))
        tests = (rng.choice(forms).format(constants[c](), constants[c](), c=c) for c in columns)
        shared.check(f"SELECT count(*), sum(id) FROM sales WHERE {' AND '.join(tests)}", route="index", source="index")


@pytest.mark.parametrize("seed", range(2))
def test_plain_filters_on_levels(shared: Twin, seed: int) -> None:
    """NumPy takes some of these, and must leave the others to DuckDB."""
    rng = Random(seed)
    constants = {
        "region": ["'r1'", "'r3'", "''", "'R1'", "'r1 '", "'é'", "'r''1'", "E'r\\x31'", "NULL", "$$r2$$"],
        "banner": ["'red'", "'BLUE'", "'c'"],
        "month": ["1", "7", "012", "99999999999999999999", "-1", "6.5", "'3'", "NULL"],
        "qty": ["0", "3", "-2", "2147483648", "2e0"],
    }
    forms = [f"{{c}} {sign} {{0}}" for sign in ("=", "<>", "<", "<=", ">", ">=")] + ["{0} < {c}", "NOT {c} < {0}"]
    forms += ["{c} BETWEEN {0} AND {1}", "{c} NOT BETWEEN {0} AND {1}", "{c} IN ({0}, {1})", "{c} NOT IN ({0}, {1})"]
    forms += ["({c} < {0} OR ({c} >= {1} AND {c} <> {0}))"]
    star = "sales LEFT JOIN shop USING (shop_id) JOIN day USING (day)"
    for _ in range(25):
        tests = (rng.choice(forms).format(*rng.choices(constants[c], k=2), c=c) for c in rng.sample(list(constants), 2))
        sql = f"SELECT count(*), sum(id) FROM {star} WHERE {' AND '.join(tests)}"
        shared.check(sql, route="index", source="index")
    for params in (["r2", 7], ["r2\0", True], [None, 2**70], ["r2", "7"]):
        shared.check(f"SELECT count(*) FROM {star} WHERE region >= ? AND month <= ?", params, route="index")


def test_a_plan_serves_other_constants(shared: Twin) -> None:
    sql = f"SELECT town, sum(paid) FROM {STAR} WHERE region = ? AND year = ? AND paid > ? GROUP BY 1"
    for params in (["r1", 2024, 5], ["r2", 2025, 80_000.5], ["r2", 1999, None]):
        shared.check(sql, params, route="index", source="index")
    first, second = (shared.db.sql(sql, [region, 2024, 0], route="index") for region in ("r1", "r2"))
    assert first.fetchall() != second.fetchall() != first.fetchall()


def test_a_plan_serves_few_groups_and_many(shared: Twin) -> None:
    """Many groups hand their text over as a dictionary."""
    sql = f"SELECT town, code, sum(qty) FROM {STAR} WHERE id < {{}} GROUP BY ALL"
    for most in (9, 9, 90_000, 90_000, 9, -1):
        shared.check(sql.format(most), route="index", source="index")


def test_a_prepared_plan_follows_constants_and_new_rows(tmp_path: Path) -> None:
    sql = f"SELECT town, count(*), stddev(paid) FROM {STAR} WHERE region = '{{}}' GROUP BY ROLLUP (town)"
    with indexed(Twin(), tmp_path, 3000) as twin:
        for change in ("SELECT 1", f"INSERT INTO sales {facts(3000, 3500)}", "DELETE FROM sales WHERE id % 3 = 0"):
            twin.run(change)
            for region in ("r1", "r2", "nowhere", "r1"):
                twin.check(sql.format(region), route="index", source="index")
        assert twin.db.sql("SELECT count(*) > 0 FROM duckdb_prepared_statements()").fetchone() == (True,)


def test_numbers_without_a_level_are_grouped_in_the_kernels(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("rolap.store.indexes._MOST_LISTED_CODES", 0)
    with Twin() as twin:
        twin.run("""
            CREATE TABLE sales AS SELECT nullif(i % 90, 7) - 40 AS n, (i % 70 / 4)::DECIMAL(5, 2) AS price,
                DATE '2024-01-01' + nullif(i % 11, 0)::INTEGER AS day, to_timestamp(i % 3 / 1e6) AS instant,
                i % 2 AS odd
            FROM range(9000) AS r(i)
        """)
        index_lone_table(twin, tmp_path)
        for change in ("SELECT 1", "INSERT INTO sales (n, price) VALUES (99, 99.5), (1, NULL)"):
            twin.run(change)
            for sql in (
                "SELECT day, count(DISTINCT n), sum(price) FROM sales WHERE n > -9 GROUP BY ROLLUP (day)",
                "SELECT price, odd, count(*), min(n) FROM sales GROUP BY ALL",
                "SELECT count(DISTINCT instant), sum(DISTINCT price) FROM sales WHERE odd = 1",
            ):
                assert '"count(*)"' in twin.check(sql, route="index", source="index").sql


def test_no_dimension_is_read_once_a_filter_has_left_nothing(shared: Twin, monkeypatch: pytest.MonkeyPatch) -> None:
    read: list[str] = []

    def level(state: object, axis: Axis) -> Level:
        read.append(axis.field.columns[0].name)
        return Level(state, axis)

    monkeypatch.setattr("rolap.index.arm.Level", level)
    sql = f"SELECT price, month, count(*) FROM {STAR} WHERE shop.shop_id = ? AND town > '' GROUP BY ROLLUP (1, 2)"
    shared.check(sql, [-1], route="index", source="index")
    assert read == ["shop_id"]
    shared.check(sql, [1], route="index", source="index")


def index_lone_table(twin: Twin, folder: Path) -> None:
    (folder / "model.toml").write_text('cubes.sales.measures.n = "count(*)"')
    twin.db.define(folder / "model.toml")
    twin.db.index()


def test_no_row_is_left_to_group_by_several_wide_numbers(tmp_path: Path) -> None:
    with Twin() as twin:
        twin.run("CREATE TABLE sales AS SELECT 'web' AS channel, i AS a, i AS b, i AS c, i AS d FROM range(2000) r(i)")
        index_lone_table(twin, tmp_path)
        sql = "SELECT count(*), sum(a) FROM sales WHERE channel = 'till' GROUP BY ROLLUP (channel, a, b, c, d)"
        twin.check(sql, route="index", source="index")


def test_selective_filters_read_few_rows(shared: Twin) -> None:
    plan = shared.db.explain(f"SELECT sum(paid) FROM {STAR} WHERE region = 'r1' AND year = 2024", route="index")
    assert 5_000 < plan.sources[0].rows < 15_000
    assert shared.db.status().indexes[0].segments == 3


def test_an_overflow_is_still_duckdbs_error(shared: Twin) -> None:
    with pytest.raises(Exception, match="Overflow"):
        shared.db.sql("SELECT sum(large * qty) FROM sales", route="index").fetchall()


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT first(paid) FROM sales", "order of the rows"),
        ("SELECT sum(nested[1]) FROM sales", "does not hold sales.nested"),
        ("SELECT tags, count(*) FROM sales JOIN shop USING (shop_id) GROUP BY 1", "can't return shop.tags"),
        ("SELECT count(*) FROM sales JOIN item ON qty = item.maker_id", "more than one row of item"),
        ("SELECT count(*) FROM sales WHERE large > 1.5::FLOAT", "could round it"),
        ("SELECT id FROM sales WHERE id < 9", "add ORDER BY"),
        ("SELECT id, row_number() OVER () FROM sales WHERE id < 9 ORDER BY id", "depend on their order"),
        ("SELECT count(*) FROM sales WHERE false AND channel::INTEGER = 1", "failed"),
    ],
)
def test_every_no_has_a_reason(shared: Twin, sql: str, reason: str) -> None:
    plan = shared.db.explain(sql, route="index")
    assert [source.kind for source in plan.sources] == ["base"]
    assert reason in str(plan)


def test_auto_goes_by_cost(shared: Twin, monkeypatch: pytest.MonkeyPatch) -> None:
    selective = f"SELECT town, sum(paid) FROM {STAR} WHERE region = 'r1' AND month = 1 GROUP BY 1"
    assert "too little to read" in str(shared.db.explain(selective))

    # As if the table were large, so that the fixed costs don't count.
    for name in ("_STATEMENT", "_INDEX_STATEMENTS", "_MEMBER", "_MEMBER_VALUE"):
        monkeypatch.setattr(cost, name, 0)
    shared.check(f"{selective} ORDER BY 1", route="auto", source="index")
    listing = "SELECT id, paid, qty FROM sales WHERE qty > {} AND gift ORDER BY id"
    shared.check(listing.format(15), route="auto", source="index")
    assert "it would take" in str(shared.check(listing.format(-9), route="auto", source="base"))


def test_auto_loads_the_kernels_once_that_pays(shared: Twin, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(cost, "_INDEX_STATEMENTS", 0)
    monkeypatch.setattr(cost, "_STATEMENT", 0)
    monkeypatch.setattr(cost, "_KERNELS", "a module that is not loaded")
    monkeypatch.setitem(cost._waited, "a module that is not loaded", cost.STARTUP - 1e-6)
    sql = "SELECT sum(paid) FROM sales WHERE qty = 3 AND gift AND channel = 'web'"

    assert "load its kernels" in str(shared.db.explain(sql))
    shared.db.sql(sql).fetchall()
    assert "load its kernels" not in str(shared.db.explain(sql))


@pytest.fixture
def eager(monkeypatch: pytest.MonkeyPatch) -> None:
    """As if the table were large, so that the index always wins, and every level were large too."""
    monkeypatch.setattr(cost, "_TABLE_VALUE", 1e-3)
    monkeypatch.setattr(cost, "_SMALL_LEVEL", 0)
    monkeypatch.setattr(cost, "_LEVEL_PAYBACK", 1e99)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT town, month, sum(paid) FROM {STAR} WHERE region > ? AND shop_id % 3 = 0 AND price < 2 GROUP BY ALL",
        f"SELECT country, count(*) FROM {STAR} WHERE (country IS NULL OR country > ?) AND banner = 'rEd' GROUP BY 1",
        "SELECT town, count(*) FROM sales LEFT JOIN shop USING (shop_id) WHERE coalesce(region, 'z') > ? GROUP BY 1",
        "SELECT town, count(*) FROM sales JOIN shop USING (shop_id) WHERE upper(region) > upper(?) GROUP BY 1",
    ],
)
def test_large_levels_are_read_in_part(shared: Twin, sql: str) -> None:
    for constant in ("c1", "r1", "zz"):
        shared.check(sql, [constant], route="auto", source="index")


@pytest.mark.usefixtures("eager")
def test_a_level_is_read_whole_once_that_pays(shared: Twin, monkeypatch: pytest.MonkeyPatch) -> None:
    read: list[bool] = []

    def level(state: object, axis: object, *filtering: object) -> Level:
        read.append(bool(filtering))
        return Level(state, axis, *filtering)

    monkeypatch.setattr("rolap.index.arm.Level", level)
    monkeypatch.setattr(cost, "_LEVEL_PAYBACK", 1)
    for price in range(4):
        shared.db.sql(f"SELECT count(*) FROM sales JOIN item USING (code) WHERE price + maker_id > {price}").fetchall()
    assert read == [True, False]

    monkeypatch.setattr(cost, "_MOST_ENTRIES", 100)
    for code in range(3):
        shared.db.sql(f"SELECT count(*) FROM sales JOIN item USING (code) WHERE code || price > 'i{code}'").fetchall()
        shared.db.sql(f"SELECT count(*) FROM sales JOIN item USING (code) WHERE item.code > 'i{code}'").fetchall()
    assert read[2:] == [True] * 6


@pytest.mark.parametrize(
    ("keys", "kind"),
    [("i - 50", "INTEGER"), ("i + 2147483500", "BIGINT"), ("i * 99999999", "BIGINT"), ("i + 100", "UTINYINT")],
)
def test_integer_keys_anywhere(keys: str, kind: str, tmp_path: Path) -> None:
    """There are orphans, shops without facts, NULL keys, and duplicates that no fact joins."""
    with Twin() as twin:
        twin.run(f"""
            CREATE TABLE shop AS SELECT ({keys})::{kind} AS id, i % 7 AS town FROM range(5, 150) AS r(i);
            CREATE TABLE sales AS SELECT ({keys})::{kind} AS id, i AS n FROM range(140) AS r(i) WHERE i <> 20;
            INSERT INTO sales VALUES (NULL, 1)
        """)
        (tmp_path / "model.toml").write_text('dimensions.shop.key = "id"\ncubes.sales.joins.shop = "id"')
        twin.db.define(tmp_path / "model.toml")
        twin.db.index()
        sql = "SELECT town, sum(n) FROM sales JOIN shop USING (id) WHERE town <> 3 GROUP BY 1"
        twin.run(f"INSERT INTO shop SELECT {keys}, 1 FROM (VALUES (20::BIGINT), (149), (NULL)) AS r(i)")
        twin.check(sql, route="index", source="index")
        twin.run(f"INSERT INTO shop SELECT {keys}, 1 FROM (VALUES (21::BIGINT)) AS r(i)")
        assert "more than one row" in str(twin.check(sql, route="index", source="base"))


def test_a_variance_that_is_not_finite_is_duckdbs_to_tell(tmp_path: Path) -> None:
    with Twin() as twin:
        twin.run("CREATE TABLE sales AS SELECT i % 2 AS odd, if(i = 3, 'inf', i::DOUBLE) AS x FROM range(9) AS r(i)")
        index_lone_table(twin, tmp_path)
        twin.check("SELECT stddev(x) FROM sales WHERE odd = 0", route="index", source="index")
        sql = "SELECT odd, regr_avgx(x, x), stddev(x) FROM sales GROUP BY 1 ORDER BY 1"
        result = twin.db.sql(sql, route="index")
        assert repr(result.fetchall()) == repr(twin.duck.sql(sql).fetchall())
