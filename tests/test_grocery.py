"""The grocery star has the size asked for, and the patterns that were planted in it."""

import tomllib
from pathlib import Path

import duckdb
import pytest

from rolap.cli import grocery

ROOT = Path(__file__).parents[1]
ROWS = 200_000
TABLES = ["customer", "market", "product", "sales", "time"]
STAR = """sales
    JOIN market USING (market_id)
    JOIN product USING (product_id)
    JOIN time USING (time_id)
    JOIN customer USING (customer_id)"""


def generated(rows, threads=2, **options):
    con = duckdb.connect()
    con.execute(f"SET threads = {threads}")
    grocery.generate(con.execute, rows, **options)
    return con


@pytest.fixture(scope="module")
def star():
    with generated(ROWS, threads=4) as con:
        yield con


def value(con, sql):
    [(only,)] = con.sql(sql).fetchall()
    return only


def contents(con):
    """A hash of every row and its place."""
    return [value(con, f"SELECT sum(hash(hash(rowid, t))) FROM {table} AS t") for table in TABLES]


@pytest.mark.parametrize("rows", [1, 37, 12_345])
def test_sales_has_exactly_the_rows_asked_for(rows):
    assert value(generated(rows), f"SELECT count(*) FROM {STAR}") == rows


def test_no_rows_is_refused_before_anything_runs():
    with pytest.raises(ValueError, match="at least one row"):
        grocery.generate(pytest.fail, 0)


def test_threads_change_nothing(star):
    assert contents(generated(ROWS, threads=1)) == contents(star)


def test_the_seed_changes_the_sales():
    one, other = (generated(5, seed=seed).table("sales").fetchall() for seed in (0, -1))
    assert one != other


def test_statements_come_one_at_a_time_with_progress():
    statements, shares = [], []
    grocery.generate(statements.append, ROWS, progress=lambda step, done: shares.append(done))
    with duckdb.connect() as con:
        assert all(len(con.extract_statements(sql)) == 1 for sql in statements)
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)


def test_only_the_star_is_left(star):
    assert star.sql("SELECT list(table_name ORDER BY table_name) FROM duckdb_tables()").fetchall() == [(TABLES,)]
    assert value(star, "SELECT count(*) FROM duckdb_functions() WHERE NOT internal") == 0


def test_every_sale_joins_and_every_day_market_and_product_has_some(star):
    assert value(star, f"SELECT count(*) FROM {STAR}") == value(star, "SELECT count(*) FROM sales") == ROWS
    assert value(star, "SELECT [min(date), max(date)]::VARCHAR FROM time") == "[2024-01-01, 2026-12-31]"
    for table in ["market", "product", "time"]:
        assert value(star, f"SELECT count(*) FROM {table} ANTI JOIN sales USING ({table}_id)") == 0


def test_a_basket_is_one_visit_with_each_product_once(star):
    assert value(
        star,
        """SELECT count(DISTINCT basket_id) = count(DISTINCT (basket_id, customer_id, market_id, time_id))
            AND count(*) = count(DISTINCT (basket_id, product_id))
        FROM sales""",
    )


def test_amounts_are_the_list_price_or_an_offer(star):
    assert value(
        star, f"SELECT bool_and(sales_amt IN (quantity * price, quantity * round(0.8 * price, 2))) FROM {STAR}"
    )
    assert value(star, f"SELECT avg((sales_amt < quantity * price)::INT) FROM {STAR}") == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(
    ("product", "where"),
    [
        ("Eggnog", "month = 12"),
        ("Watermelon", "month = 7"),
        ("Whole Turkey", "month = 11"),
        ("Grits", "region = 'South'"),
        ("Cheese Curds", "region = 'Midwest'"),
        ("Lobster Tails", "region = 'Northeast'"),
        ("Kombucha", "region = 'West'"),
        ("Instant Ramen", "segment = 'Student'"),
        ("Sushi Roll", "segment = 'Professional'"),
    ],
)
def test_seasons_regions_and_segments_have_their_favourites(star, product, where):
    share = f"avg((product.name = '{product}')::INT)"
    assert value(star, f"SELECT {share} FILTER ({where}) / {share} FILTER (NOT {where}) FROM {STAR}") > 3


@pytest.mark.parametrize(
    ("one", "other", "low", "high"),
    [
        ("Spaghetti", "Marinara Sauce", 5, 30),
        ("Diapers", "Baby Wipes", 5, 30),
        ("Hot Dogs", "Hot Dog Buns", 5, 30),
        ("Spaghetti", "Bananas", 0.7, 1.4),
    ],
)
def test_only_the_ingredients_of_a_meal_lift_each_other(star, one, other, low, high):
    lift = f"""
        SELECT avg(a * b) / avg(a) / avg(b)
        FROM (
            SELECT max(name = '{one}')::INT AS a, max(name = '{other}')::INT AS b
            FROM sales JOIN product USING (product_id)
            GROUP BY basket_id
        )"""
    assert low < value(star, lift) < high


@pytest.mark.parametrize(
    "features",
    [
        "any_value(age) / 20, any_value(income) / 40000",
        "avg(quantity), 5 * avg((category = 'Snacks')::INT), 5 * avg((category IN ('Deli', 'Seafood'))::INT)",
    ],
    ids=["attributes", "behaviour"],
)
def test_customers_lie_nearest_the_centre_of_their_own_segment(star, features):
    agreement = f"""
        WITH points AS (
            SELECT customer_id, segment, [{features}] AS point FROM {STAR} GROUP BY customer_id, segment
        ),
        centres AS (
            SELECT segment AS label, list(mean ORDER BY axis) AS centre
            FROM (
                SELECT segment, axis, avg(x) AS mean
                FROM points, unnest(point) WITH ORDINALITY AS coordinates(x, axis)
                GROUP BY ALL
            )
            GROUP BY segment
        )
        SELECT avg((segment = nearest)::INT)
        FROM (
            SELECT customer_id, segment, arg_min(label, list_distance(point, centre)) AS nearest
            FROM points, centres
            GROUP BY ALL
        )"""
    assert value(star, agreement) > 0.9


def test_the_model_describes_the_tables(star):
    model = tomllib.loads(grocery.MODEL.read_text())
    for name, dimension in model["dimensions"].items():
        for levels in dimension["hierarchies"].values():
            assert {dimension["key"], *levels} <= set(star.table(name).columns)
    assert star.sql(f"SELECT {', '.join(model['cubes']['sales']['measures'].values())} FROM sales").fetchall()


def test_schemas_link_to_the_files_in_the_package():
    assert (ROOT / "schemas" / "grocery.toml").samefile(grocery.MODEL)
    assert (ROOT / "schemas" / "grocery.sql").samefile(grocery.MODEL.with_name("schema.sql"))


@pytest.mark.parametrize("path", sorted(ROOT.glob("sql/0[1-8]_*.sql")), ids=lambda path: path.stem)
def test_the_walk_throughs_run_on_plain_duckdb(star, path):
    for statement in star.extract_statements(path.read_text()):
        assert star.sql(statement.query).fetchall()
