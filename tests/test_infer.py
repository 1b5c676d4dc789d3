"""Inferring a model from tables."""

import os
from pathlib import Path

import duckdb
import pytest

import rolap
from rolap.errors import ModelError
from rolap.ingest.inference.infer import infer_model
from rolap.model import model_to_toml, parse_model

GROCERY = """
CREATE TABLE market AS SELECT i AS market_id, 'City ' || i AS city, 'State ' || i // 3 AS state,
    'Region ' || i // 9 AS region FROM range(36) t(i);
CREATE TABLE product AS SELECT i AS product_id, 'Product ' || i AS name, 'Category ' || i % 9 AS category,
    i / 4 AS price FROM range(200) t(i);
CREATE TABLE time AS SELECT i AS time_id, DATE '2024-01-01' + i::INT AS date, week(date) AS week,
    isoyear(date) AS iso_year, month(date) AS month, quarter(date) AS quarter, year(date) AS year FROM range(731) t(i);
CREATE TABLE sales AS SELECT i % 36 AS market_id, i % 200 AS product_id, i % 731 AS time_id, i // 4 AS basket_id,
    i % 5 AS quantity, i / 100 AS sales_amt FROM range(5000) t(i);
"""
MONTHLY = ("year", "quarter", "month", "date")


def infer(script):
    with duckdb.connect() as connection:
        connection.execute(script)
        connection.execute("BEGIN TRANSACTION READ ONLY")
        model = infer_model(lambda sql: connection.sql(sql).fetchall())
    assert parse_model(model_to_toml(model)) == model
    return model


def joins(model, cube=None):
    return {role.name: (*role.on, role.dimension.table, *role.dimension.key) for role in model.roles(model.cube(cube))}


def hierarchies(columns, rows):
    """The hierarchies of a dimension with these columns, which are expressions over the row number i."""
    model = infer(f"""
        CREATE TABLE thing AS SELECT i::INT AS thing_id, {columns} FROM (SELECT range::INT AS i FROM range({rows}));
        CREATE TABLE facts AS SELECT thing_id, 1 AS amount FROM thing, range(3);
    """)
    return model.dimensions["thing"].hierarchies


def test_the_grocery_star():
    assert infer(GROCERY) == parse_model("""
        [dimensions.market]
        key = "market_id"
        hierarchies.place = ["region", "state", "city"]

        [dimensions.product]
        key = "product_id"

        [dimensions.time]
        key = "time_id"
        hierarchies.monthly = ["year", "quarter", "month", "date"]
        hierarchies.weekly = ["iso_year", "week", "date"]

        [cubes.sales]
        joins = { market = "market_id", product = "product_id", time = "time_id" }
        measures = { sum_quantity = 'sum("quantity")', sum_sales_amt = 'sum("sales_amt")', row_count = "count(*)" }
    """)


@pytest.mark.parametrize(
    "damage",
    [
        "INSERT INTO sales (market_id, product_id) VALUES (99, 999), (NULL, -1)",
        "INSERT INTO market FROM market LIMIT 2; INSERT INTO time FROM time LIMIT 5",
        "UPDATE market SET city = 'Portland' WHERE market_id IN (0, 20)",
        "INSERT INTO time (time_id, date) VALUES (-1, NULL), (-2, 'infinity')",
        "ALTER TABLE sales ALTER market_id TYPE DOUBLE",
        "ALTER TABLE time ALTER date TYPE TIMESTAMPTZ",
        "ALTER TABLE time ALTER date TYPE VARCHAR",
        "DELETE FROM time WHERE isodow(date) > 5",
        "DELETE FROM sales",
        "CREATE TABLE market_backup AS FROM market",
        "CREATE VIEW recent AS FROM sales; CREATE SCHEMA _rolap; CREATE TABLE _rolap.totals AS FROM sales",
        "ATTACH ':memory:' AS other; CREATE TABLE other.more AS FROM sales; CREATE TEMP TABLE market (x INT)",
    ],
)
def test_untidy_data_gives_the_same_model(damage):
    assert infer(GROCERY + damage) == infer(GROCERY)


@pytest.mark.parametrize(
    ("table", "key", "label", "on", "amount"),
    [
        ("market", "id", "name", "market_id", "amount"),
        ("categories", "id", "name", "category_id", "amount"),
        ("warehouses", "id", "name", "warehouseId", "amount"),
        ("statuses", "code", "name", "status", "amount"),
        ("DimMarket", "MarketKey", "Name", "MarketKey", "Amount"),
        ("customers", "id", "name", "cust_id", "amount"),
        ("items", "sku", "name", "sku", "amount"),
        ("tienda", "id_tienda", "nombre", "id_tienda", "importe"),
        ("customer", "c_custkey", "c_name", "lo_custkey", "lo_revenue"),
        ("date_dim", "d_date_sk", "d_name", "ss_sold_date_sk", "ss_quantity"),
        ("customer_address", "ca_address_sk", "ca_city", "ss_addr_sk", "ss_quantity"),
        ("Märkte 'a.b'", "Markt ID", "select", "Markt ID", "from"),
    ],
)
def test_naming_styles(table, key, label, on, amount):
    model = infer(f"""
        CREATE TABLE "{table}" AS SELECT i AS "{key}", 'x' || i AS "{label}" FROM range(20) t(i);
        CREATE TABLE sales AS SELECT i % 20 AS "{on}", i AS "{amount}" FROM range(100) t(i);
    """)
    assert joins(model) == {table: (on, f"main.{table}" if "." in table else table, key)}
    assert list(model.cube(None).measures.values()) == [f'sum("{amount}")', "count(*)"]


def test_roles_of_a_calendar_keyed_by_numbers():
    model = infer("""
        CREATE TABLE dwdate AS SELECT strftime(d, '%Y%m%d')::INT AS d_datekey, strftime(d, '%B %d, %Y') AS d_date,
            monthname(d) AS d_month, year(d) AS d_year, year(d) * 100 + month(d) AS d_yearmonthnum,
            day(d) AS d_daynuminmonth, month(d) AS d_monthnuminyear, (dayofyear(d) - 1) // 7 AS d_weeknuminyear,
            (d = last_day(d))::INT AS d_lastdayinmonthfl
        FROM range(DATE '1992-01-01', DATE '1996-01-01', INTERVAL 1 DAY) t(d);
        CREATE TABLE lineorder AS SELECT d_datekey AS lo_orderdate, d_datekey AS lo_commitdate, 1 AS lo_revenue
        FROM dwdate, range(200);
    """)
    assert list(joins(model)) == ["orderdate", "commitdate"]
    assert model.dimensions["dwdate"].hierarchies == {
        "monthly": ("d_year", "d_monthnuminyear", "d_datekey"),
        "weekly": ("d_year", "d_weeknuminyear", "d_datekey"),
    }


def test_snowflakes_and_roles():
    model = infer(f"""{GROCERY}
        CREATE TABLE brands AS SELECT i AS id, 'Brand ' || i AS name FROM range(10) t(i);
        CREATE OR REPLACE TABLE product AS SELECT *, product_id % 10 AS brand_id FROM product;
        CREATE OR REPLACE TABLE sales AS SELECT *, time_id AS ship_time_id, quantity AS delivery_time FROM sales;
    """)
    assert list(joins(model)) == ["market", "product", "brands", "time", "ship_time"]
    assert "sum_delivery_time" in model.cube(None).measures


def test_declared_keys_need_no_names_and_no_rows():
    model = infer("""
        CREATE SCHEMA shop;
        CREATE TABLE shop.place (a INT, b TEXT, PRIMARY KEY (a, b));
        CREATE TABLE shop.sales (x INT, y TEXT, amount INT, FOREIGN KEY (x, y) REFERENCES shop.place (A, B));
    """)
    assert model.cube("sales").fact == "shop.sales"
    assert joins(model) == {"place": ("x", "y", "shop.place", "a", "b")}


def test_a_name_is_not_enough():
    assert list(joins(infer(GROCERY + "UPDATE sales SET market_id = market_id + 1000"))) == ["product", "time"]


def test_a_shared_attribute_is_no_join():
    model = infer(f"""{GROCERY}
        CREATE TABLE customer AS SELECT i AS customer_id, 'City ' || i % 36 AS city FROM range(200) t(i);
        CREATE OR REPLACE TABLE sales AS SELECT *, product_id AS customer_id FROM sales;
    """)
    assert list(joins(model)) == ["market", "product", "time", "customer"]


def test_fact_tables_stay_facts():
    model = infer(f"""{GROCERY}
        CREATE OR REPLACE TABLE sales AS SELECT rowid AS sale_id, * FROM sales;
        CREATE TABLE sales_2023 AS FROM sales;
        CREATE TABLE refunds AS SELECT sale_id, sales_amt FROM sales LIMIT 50;
        CREATE TABLE stock (market_id INT, product_id INT, units INT, PRIMARY KEY (market_id, product_id));
        INSERT INTO stock SELECT market_id, product_id, 1 FROM market, product;
    """)
    assert set(model.cubes) == {"sales", "sales_2023", "refunds", "stock"}
    assert list(joins(model, "sales")) == list(joins(model, "sales_2023")) == ["market", "product", "time"]


def test_tables_that_refer_to_each_other_make_no_cycle():
    model = infer("""
        CREATE TABLE store AS SELECT i AS id, i AS employee_id FROM range(5) t(i);
        CREATE TABLE employee AS SELECT i AS id, i % 5 AS store_id FROM range(20) t(i);
        CREATE TABLE sales AS SELECT i % 5 AS store_id, i % 20 AS employee_id, i AS amount FROM range(99) t(i);
    """)
    assert len(joins(model)) == 3


def test_a_lone_table_is_a_cube():
    cube = infer("CREATE TABLE trips (id INT, year INT, zone TEXT, fare DECIMAL(8, 2), paid INT)").cube("trips")
    assert (cube.joins, list(cube.measures)) == ((), ["sum_fare", "sum_paid", "row_count"])


@pytest.mark.parametrize(
    ("script", "advice"),
    [("CREATE VIEW v AS SELECT 1", "Load some"), ("CREATE TABLE a (x TEXT); CREATE TABLE b (y TEXT)", "Declare")],
)
def test_nothing_to_infer(script, advice):
    with pytest.raises(ModelError, match=advice):
        infer(script)


def test_dependencies_make_a_hierarchy_whatever_the_names():
    columns = "'c' || i // 5 AS c, 'a' || i // 100 AS a, 'b' || i // 20 AS b, i // 20 AS b_id, 'n' || i AS label"
    assert hierarchies(f"{columns}, 'x' || hash(i) % 3 AS colour", 400) == {"a": ("a", "b", "c")}


def test_a_dependency_that_may_be_luck_is_ignored():
    assert hierarchies("'a' || i // 4 AS a, 'b' || i // 2 AS b", 8) == {}
    assert hierarchies("if(i = 0, 'y', 'n') AS rare, 'b' || i // 2 AS b", 400) == {}


@pytest.mark.parametrize("days", [45, 366, 400, 40_000])
def test_calendars_of_any_length(days):
    columns = "DATE '2024-01-01' + i AS date, year(date) AS year, quarter(date) AS quarter, month(date) AS month"
    assert hierarchies(columns, days) == {"monthly": MONTHLY}


def test_calendars_in_other_languages():
    columns = "DATE '2024-01-01' + i AS tag, year(tag) AS jahr, monthname(tag) AS monat, week(tag) AS kw"
    assert hierarchies(columns, 731) == {"monthly": ("jahr", "monat", "tag"), "weekly": ("jahr", "kw", "tag")}


def test_a_fiscal_year_has_its_own_hierarchy():
    columns = """DATE '2024-01-01' + i AS date, year(date) AS year, quarter(date) AS quarter, month(date) AS month,
        year(date + INTERVAL 5 MONTH) AS fiscal_year, quarter(date + INTERVAL 5 MONTH) AS fiscal_quarter"""
    assert hierarchies(columns, 1096) == {"monthly": MONTHLY, "fiscal": ("fiscal_year", "fiscal_quarter", "date")}


def test_a_table_of_months():
    assert hierarchies("2024 + i // 12 AS year, i % 12 AS month", 36) == {"monthly": ("year", "month")}


def test_foodmart():
    folder = Path(os.environ.get("ROLAP_TEST_DATA", "")) / "foodmart"
    if not folder.is_dir():
        pytest.skip("set ROLAP_TEST_DATA to a folder that holds foodmart/*.parquet")
    model = infer("".join(f"CREATE TABLE {path.stem} AS FROM '{path}';" for path in folder.glob("*.parquet")))

    assert set(model.cubes) == {"inventory_fact_1997", "sales_fact_1997", "sales_fact_dec_1998"}
    assert "store_ragged" not in model.dimensions
    assert {"product", "product_class", "time_by_day", "customer", "promotion", "store"} <= set(
        joins(model, "sales_fact_1997")
    )
    found = {levels for dimension in model.dimensions.values() for levels in dimension.hierarchies.values()}
    assert found >= {
        ("the_year", "quarter", "month_of_year", "the_date"),
        ("country", "state_province", "city"),
        ("store_country", "store_state", "store_city"),
        ("product_family", "product_department", "product_category", "product_subcategory"),
    }


def test_a_calendar_is_known_by_the_key_that_the_facts_use():
    with rolap.connect() as db:
        db.sql("""
            CREATE TABLE date_dim AS SELECT range AS d_date_sk, DATE '2026-01-01' + range::INT AS d_date FROM range(99);
            CREATE TABLE item AS SELECT range AS i_item_sk, DATE '2026-01-05' AS i_start_date FROM range(50);
            CREATE TABLE sales AS SELECT range % 99 AS s_sold_date_sk, range % 50 AS s_item_sk, 1.5 AS s_paid
            FROM range(999)
        """)
        assert {link.dimension for link in db.define().model.cubes["sales"].joins} == {"date_dim", "item"}
