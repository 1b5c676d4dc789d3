"""The generated Star Schema Benchmark data and queries follow the specification."""

import random
import re
import tomllib
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import duckdb
import pytest
from click.testing import CliRunner

from benchmarks import ssb_data, ssb_queries

SCALE = 0.05
TABLES = ["lineorder", "customer", "supplier", "part", "date"]

# The specification's filter factors, but for one thing: it counts seven whole years, and orders stop in August 1998.
YEAR = 365.25 / 2406
FILTER_FACTORS = {
    "Q1.1": YEAR * 3 / 11 * 24 / 50,
    "Q1.2": YEAR / 12 * 3 / 11 * 10 / 50,
    "Q1.3": YEAR / 52 * 3 / 11 * 10 / 50,
    "Q2.1": 1 / 25 / 5,
    "Q2.2": 8 / 1000 / 5,
    "Q2.3": 1 / 1000 / 5,
    "Q3.1": 6 * YEAR / 5**2,
    "Q3.2": 6 * YEAR / 25**2,
    "Q3.3": 6 * YEAR / 125**2,
    "Q3.4": YEAR / 12 / 125**2,
    "Q4.1": 2 / 5 / 5**2,
    "Q4.2": (1 - 5 * YEAR) * 2 / 5 / 5**2,
    "Q4.3": (1 - 5 * YEAR) / 25 / 25 / 5,
}


@pytest.fixture(scope="module")
def ssb(tmp_path_factory):
    path = tmp_path_factory.mktemp("ssb") / "ssb.duckdb"
    ssb_data.generate(path, SCALE)
    with duckdb.connect(str(path), read_only=True) as con:
        yield con


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Few orders over the dimensions of scale 1, where every nation has about its share of suppliers."""
    path = tmp_path_factory.mktemp("ssb") / "wide.duckdb"
    sizes = replace(ssb_data.Sizes.at(1), orders=75_000)
    with patch.object(ssb_data.Sizes, "at", return_value=sizes):
        ssb_data.generate(path, 1)
    with duckdb.connect(str(path), read_only=True) as con:
        yield con


def row(con, sql):
    [only] = con.sql(sql).fetchall()
    return only


def test_tables_have_the_specified_rows_and_columns(ssb):
    shapes = {table: (*row(ssb, f"SELECT count(*) FROM {table}"), len(ssb.table(table).columns)) for table in TABLES}
    assert shapes == {
        "lineorder": (pytest.approx(300_000, rel=0.01), 17),
        "customer": (1500, 8),
        "supplier": (100, 7),
        "part": (10_000, 9),
        "date": (2557, 17),
    }


@pytest.mark.parametrize(("scale", "parts"), [(0.01, 2000), (1, 200_000), (3, 400_000), (10, 800_000)])
def test_parts_grow_with_the_logarithm_of_the_scale(scale, parts):
    assert ssb_data.Sizes.at(scale).parts == parts


@pytest.mark.parametrize(
    ("table", "column", "low", "high", "count"),
    [
        ("lineorder", "lo_linenumber", 1, 7, 7),
        ("lineorder", "lo_quantity", 1, 50, 50),
        ("lineorder", "lo_discount", 0, 10, 11),
        ("lineorder", "lo_tax", 0, 8, 9),
        ("lineorder", "lo_orderdate", 19920101, 19980802, 2406),
        ("lineorder", "lo_custkey", 1, 1499, 1000),
        ("lineorder", "lo_orderpriority", "1-URGENT", "5-LOW", 5),
        ("lineorder", "lo_shipmode", "AIR", "TRUCK", 7),
        ("customer", "c_region", "AFRICA", "MIDDLE EAST", 5),
        ("customer", "c_nation", "ALGERIA", "VIETNAM", 25),
        ("customer", "c_city", "ALGERIA  0", "VIETNAM  9", pytest.approx(250, abs=3)),
        ("part", "p_category", "MFGR#11", "MFGR#55", 25),
        ("part", "p_brand1", "MFGR#111", "MFGR#559", 1000),
        ("part", "p_color", "almond", "yellow", 92),
        ("part", "p_type", "ECONOMY ANODIZED BRASS", "STANDARD POLISHED TIN", 150),
        ("part", "p_container", "JUMBO BAG", "WRAP PKG", 40),
        ("date", "d_weeknuminyear", 1, 53, 53),
    ],
)
def test_domains(ssb, table, column, low, high, count):
    assert row(ssb, f"SELECT min({column}), max({column}), count(DISTINCT {column}) FROM {table}") == (low, high, count)


def test_lines_follow_the_formulas(ssb):
    assert row(
        ssb,
        """
        SELECT
            bool_and(lo_extendedprice = lo_quantity * price),
            bool_and(lo_revenue = lo_extendedprice * (100 - lo_discount) // 100),
            bool_and(lo_supplycost = price * 6 // 10),
            bool_and(date_diff('day', ordered, strptime(lo_commitdate::TEXT, '%Y%m%d')) BETWEEN 30 AND 90)
        FROM (
            SELECT *, 90000 + (lo_partkey // 10) % 20001 + 100 * (lo_partkey % 1000) AS price,
                strptime(lo_orderdate::TEXT, '%Y%m%d') AS ordered
            FROM lineorder
        )
        """,
    ) == (True, True, True, True)


def test_lines_of_an_order_agree_and_add_up(ssb):
    assert row(
        ssb,
        """
        SELECT count(*), bool_and(whole)
        FROM (
            SELECT count(*) = max(lo_linenumber) AND lo_ordtotalprice = sum(lo_revenue * (100 + lo_tax) // 100) AS whole
            FROM lineorder
            GROUP BY lo_orderkey, lo_custkey, lo_orderdate, lo_orderpriority, lo_ordtotalprice
        )
        """,
    ) == (75_000, True)


def test_rows_are_not_stored_by_date(ssb):
    assert row(ssb, "SELECT corr(rowid, lo_orderdate) FROM lineorder") == pytest.approx((0,), abs=0.02)


def test_the_model_joins_every_line_to_one_row_of_each_dimension(ssb):
    model = tomllib.loads((Path(__file__).parents[1] / "schemas" / "ssb.toml").read_text())
    cube = model["cubes"]["lineorder"]
    totals = f"SELECT count(*), {', '.join(cube['measures'].values())} FROM lineorder"
    for name, foreign_key in cube["joins"].items():
        dimension = model["dimensions"][name]
        assert row(ssb, f"{totals} JOIN {name} ON {foreign_key} = {dimension['key']}") == row(ssb, totals)
        for levels in dimension["hierarchies"].values():
            assert set(levels) <= set(ssb.table(name).columns)


def share_selected(con, sql):
    body = sql[sql.index("FROM") :].partition("GROUP BY")[0]
    return row(con, f"SELECT count(*) / (SELECT count(*) FROM lineorder) {body}")[0]


def about(share):
    """Within a fifth, or within fifteen rows where a query selects only a few."""
    return pytest.approx(share, rel=0.2, abs=15 / 300_000)


@pytest.mark.parametrize("name", FILTER_FACTORS)
def test_queries_select_the_specified_share_of_rows(wide, name):
    assert share_selected(wide, ssb_queries.standard()[name]) == about(FILTER_FACTORS[name])


def test_fresh_queries_select_as_much_on_average(wide):
    rng = random.Random(0)
    draws = [ssb_queries.fresh(rng) for _ in range(5)]
    for name, share in FILTER_FACTORS.items():
        mean = sum(share_selected(wide, queries[name]) for queries in draws) / len(draws)
        assert mean == about(share), name


def test_fresh_queries_differ_in_their_constants_only():
    def shape(sql):
        return re.sub(r"'[^']*'|\b\d+\b", "?", sql)

    standard = ssb_queries.standard()
    for seed in range(100):
        for name, sql in ssb_queries.fresh(random.Random(seed)).items():
            assert sql != standard[name]
            assert shape(sql) == shape(standard[name])


def test_every_query_runs(ssb):
    assert list(ssb_queries.standard()) == list(FILTER_FACTORS)
    for sql in ssb_queries.standard().values():
        ssb.sql(sql).fetchall()
    for sql in ssb_queries.variants().values():
        assert ssb.sql(sql).fetchall()


def test_the_same_scale_gives_the_same_rows(tmp_path):
    def contents(path):
        ssb_data.generate(path, 0.001)
        with duckdb.connect(str(path)) as con:
            return [con.table(table).fetchall() for table in TABLES]

    assert contents(tmp_path / "one.duckdb") == contents(tmp_path / "two.duckdb")


def test_the_command_refuses_an_existing_file_and_a_bad_scale(tmp_path):
    path = tmp_path / "mine.duckdb"
    assert "must be a positive number" in CliRunner().invoke(ssb_data.main, [str(path), "--scale", "0"]).output
    path.write_text("precious")
    assert "already exists" in CliRunner().invoke(ssb_data.main, [str(path)]).output
    assert path.read_text() == "precious"
