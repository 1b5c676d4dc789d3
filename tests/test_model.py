"""Roles, levels and the model's TOML."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolap.errors import ModelError
from rolap.model import Cube, Dimension, Level, Link, Model, model_to_toml, parse_model, read_model

GROCERY = """\
[dimensions.market]
table = "geo.markets"
key = ["chain", "market_id"]
hierarchies.place = ["region", "state", "city"]

[dimensions.holiday]
key = "holiday_id"

[dimensions.time]
key = "time_id"
hierarchies.monthly = ["year", "quarter", "month", "date"]
hierarchies.weekly = ["iso_year", "week", "date"]
joins.holiday = "holiday_id"

[cubes.sales]
joins.market = ["chain", "market_id"]
joins.time = "time_id"
joins.shipped = { dimension = "time", on = "ship_time_id" }
measures.revenue = "sum(sales_amt)"
measures.units = 'sum("quantity")'
"""
TABLES = {
    "geo.markets": ["chain", "market_id", "City", "State", "Region"],
    "holiday": ["holiday_id", "name"],
    "time": ["time_id", "date", "week", "iso_year", "month", "quarter", "year", "holiday_id"],
    "sales": ["chain", "market_id", "time_id", "ship_time_id", "quantity", "sales_amt", "no. of bags"],
}
MODEL = parse_model(GROCERY)
SALES = MODEL.cube("sales")


def levels(*names):
    return MODEL.levels(SALES, names, TABLES.get)


def refused(message):
    return pytest.raises(ModelError, match=re.escape(message))


def test_roles_come_parents_first_with_distinct_names():
    roles = MODEL.roles(SALES)
    assert [role.name for role in roles] == ["market", "time", "holiday", "shipped", "shipped.holiday"]
    assert [role.parent for role in roles] == [None, None, roles[1], None, roles[3]]
    assert len({*roles, *parse_model(GROCERY).roles(SALES)}) == 5


def test_a_snowflake_shared_by_equals_is_named_by_both_paths():
    model = parse_model("""
        dimensions.region = { key = "id" }
        dimensions.store = { key = "id", joins.region = "region_id" }
        dimensions.customer = { key = "id", joins.region = "region_id" }
        cubes.sales.joins = { store = "store_id", customer = "customer_id" }
    """)
    names = [role.name for role in model.roles(model.cube(None))]
    assert names == ["store", "store.region", "customer", "customer.region"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["time.month"], "time.year, time.quarter, time.month"),
        (["time.month", "time.year", "time.month"], "time.year, time.quarter, time.month"),
        (["time.date"], "time.year, time.quarter, time.month, time.iso_year, time.week, time.date"),
        (["MARKET.state", " Quantity"], "market.Region, market.State, quantity"),
        (["shipped.holiday.name", "time.holiday.name"], "shipped.holiday.name, holiday.name"),
        (["no. of bags"], "no. of bags"),
    ],
)
def test_levels_bring_their_ancestors(names, expected):
    assert ", ".join(map(str, levels(*names))) == expected


@pytest.mark.parametrize(("name", "nearest"), [("markt.city", "market.City"), ("city", "market.City")])
def test_an_unknown_level_suggests_the_nearest(name, nearest):
    with refused(f"no level {name!r}. Did you mean {nearest!r}?"):
        levels(name)


def test_neighbours_are_one_step_away_in_each_hierarchy():
    assert list(map(str, MODEL.neighbours(levels("time.date")[-1]))) == ["time.month", "time.week"]
    region, state, city = levels("market.city")
    assert set(MODEL.neighbours(state)) == {region, city}
    assert MODEL.neighbours(Level(None, "quantity")) == ()


def test_hierarchies_that_disagree_on_order_still_give_each_level_once():
    model = parse_model("""
        dimensions.d = { key = "id", hierarchies = { up = ["a", "b"], down = ["b", "a"] } }
        cubes.f.joins.d = "id"
    """)
    assert list(map(str, model.levels(model.cube("f"), ["d.a"], lambda _: ["id", "a", "b"]))) == ["d.b", "d.a"]


def test_choosing_a_cube():
    assert MODEL.cube(None) == MODEL.cube("SALES") == SALES
    with refused("Did you mean 'sales'?"):
        MODEL.cube("sale")
    with refused("Name one of sales, stock."):
        parse_model(GROCERY + "[cubes.stock]").cube(None)


def test_check_names_what_is_missing():
    MODEL.check(TABLES.get)
    with refused("cubes.sales.fact: there is no table 'sales'"):
        MODEL.check({**TABLES, "sales": None}.get)
    with refused("dimensions.market.hierarchies.place: table 'geo.markets' has no column 'state'. Did you mean"):
        MODEL.check({**TABLES, "geo.markets": ["chain", "market_id", "city", "states", "region"]}.get)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            "joins.market",
            "joins.markt",
            "cubes.sales.joins.markt: there is no dimension 'markt'. Did you mean 'market'",
        ),
        ("[cubes.sales]", "[cube.sales]", "cube: unknown key. Did you mean 'cubes'?"),
        ("measures.revenue", "measure.revenue", "cubes.sales.measure: unknown key. Did you mean 'measures'?"),
        ('key = "time_id"', "", "dimensions.time.key: this is missing"),
        ('key = "time_id"', "key = 1", "dimensions.time.key: expected a column's name, but found a number"),
        ('key = "time_id"', "key = []", "dimensions.time.key: expected 1 to 64 columns"),
        ('key = "time_id"', "key = time_id", "(at line 10, column 7). It reads 'key = time_id'."),
        ('"time", on', '"tme", on', "cubes.sales.joins.shipped.dimension: there is no dimension 'tme'"),
        (', on = "ship_time_id"', "", "cubes.sales.joins.shipped.on: this is missing"),
        ('market = ["chain", ', "market = [", "joins.market: the join has 1 column, but the key of 'market' has 2"),
        ('["region", "state", "city"]', '"region, state"', "hierarchies.place: expected a list of columns"),
        ('"state", "city"', '"state", "State"', "hierarchies.place: column 'State' is listed twice"),
        ("hierarchies.place", "hierarchies", "dimensions.market.hierarchies: expected named entries"),
        ("[dimensions.holiday]", "[[dimensions.holiday]]", "dimensions.holiday: expected a table"),
        ("measures.units", "measures.Revenue", "cubes.sales.measures.Revenue: this repeats 'revenue'"),
        ('"sum(sales_amt)"', '""', "cubes.sales.measures.revenue: expected SQL"),
        ('key = "holiday_id"', 'key = "holiday_id"\njoins.time = "t"', "cycle: holiday -> time -> holiday"),
        ("measures.units", 'joins."shipped.holiday" = { dimension = "time", on = "x" } #', "both be called"),
        ("""'sum("quantity")'""", "[", "at line 20"),
    ],
)
def test_a_mistake_names_its_key(right, wrong, message):
    with refused(message):
        parse_model(GROCERY.replace(right, wrong))


def test_snowflakes_that_multiply_are_refused():
    steps = [
        f'[dimensions.d{n}]\nkey = "k"\njoins.d{n + 1} = "a"\njoins.twin = {{ dimension = "d{n + 1}", on = "b" }}'
        for n in range(2000)
    ]
    with refused("at most 200 joins"):
        parse_model("\n".join([*steps, '[dimensions.d2000]\nkey = "k"\n[cubes.f]\njoins.d0 = "k"']))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(b"", "a model needs a cube", id="empty"),
        pytest.param(GROCERY.encode("utf-16"), "Line 1 is not UTF-8", id="utf-16"),
        pytest.param(b"\n# caf\xe9", "Line 2 is not UTF-8", id="latin-1"),
        pytest.param(b"#" * 2_000_000, "too large", id="large"),
        pytest.param(b"a = " + b"[" * 100_000, "nested too deeply", id="deep list"),
        pytest.param(b"a." * 400_000 + b"a = 1", "nested too deeply", id="deep key"),
    ],
)
def test_a_file_that_is_no_model(tmp_path, content, message):
    path = tmp_path / "model.toml"
    path.write_bytes(content)
    with refused(message) as caught:
        read_model(path)
    assert str(path) in str(caught.value)


def test_a_file_that_is_not_there(tmp_path):
    for path in (tmp_path / "missing.toml", tmp_path):
        with refused(f"Can't read the model {path}"):
            read_model(path)


def test_a_file_saved_on_windows(tmp_path):
    path = tmp_path / "model.toml"
    path.write_bytes(GROCERY.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_model(path) == MODEL


def test_a_model_is_written_as_a_person_would():
    assert model_to_toml(MODEL) == GROCERY


@given(st.lists(st.text(min_size=1), min_size=6, max_size=6))
def test_any_names_round_trip(names):
    dimension, table, column, join, cube, sql = names
    model = Model(
        {dimension: Dimension(dimension, table, (column,), {join: (column,)}, ())},
        {cube: Cube(cube, table, (Link(join, dimension, (column,)),), {column: sql})},
    )
    assert parse_model(model_to_toml(model)) == model
