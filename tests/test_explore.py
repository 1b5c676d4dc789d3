"""Navigation, cross-tabs and charts, on a star with orphans, NULLs, a snowflake and two roles."""

from datetime import date
from decimal import Decimal

import pytest

import rolap
from rolap.explore.charts import ChartError
from rolap.explore.steps import Fork

TABLES = """
CREATE TABLE shop AS
    FROM (VALUES (1, 'West', 'Reno'), (2, 'West', 'O''Neill'), (3, NULL, 'Atlantis')) t(id, region, name);
CREATE TABLE brand AS FROM (VALUES (1, 'Acme'), (2, '$x^$')) t(id, name);
CREATE TABLE item AS SELECT range AS id, range % 2 + 1 AS brand_id, range * 1.5 AS price FROM range(5);
CREATE TABLE day AS SELECT range AS id, DATE '2025-12-20' + range::INT AS date, year(date) AS year,
    month(date) AS month, week(date) AS week FROM range(30);
CREATE TABLE sale AS SELECT range AS id, range % 4 + 1 AS shop_id, range % 5 AS item_id, range % 29 AS day_id,
    range % 7 AS ship_id, range % 11 AS buyer, (range % 13)::DECIMAL(9, 2) AS amount FROM range(500);
"""
MODEL = """
dimensions.shop = { key = "id", hierarchies.place = ["region", "name"] }
dimensions.brand = { key = "id" }
dimensions.item = { key = "id", joins.brand = "brand_id" }
[dimensions.day]
key = "id"
hierarchies = { monthly = ["year", "month", "date"], weekly = ["year", "week", "date"] }
[cubes.sales]
fact = "sale"
joins = { shop = "shop_id", item = "item_id", day = "day_id", shipped = { dimension = "day", on = "ship_id" } }
measures = { revenue = "sum(amount)", mean = "avg(amount)", buyers = "count(DISTINCT buyer)" }
"""
STAR = "sale LEFT JOIN shop ON shop_id = shop.id LEFT JOIN day ON day_id = day.id"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    model = tmp_path_factory.mktemp("model") / "model.toml"
    model.write_text(MODEL)
    with rolap.connect() as db:
        db.sql(TABLES)
        db.define(model)
        db.materialize(by=["shop.name", "day.month"], measures=["revenue", "mean"])
        yield db


@pytest.fixture(scope="module")
def cube(db):
    return db.cube("sales").measures("revenue")


def base(db, sql, params=None):
    return db.sql(sql, params, route="base").fetchall()


def test_a_view_is_sql_that_aggregates_answer(db, cube):
    view = cube.by("shop.region").slice("day.year", 2026).drill_down("shop")
    expected = base(db, f"SELECT region, name, sum(amount) FROM {STAR} WHERE year = 2026 GROUP BY ALL ORDER BY ALL")
    result = view.run(route="aggregate")
    assert result.fetchall() == base(db, view.to_sql()) == expected
    assert [source.kind for source in result.sources] == ["aggregate"]
    assert cube.run().columns == ["revenue"]


def test_no_grouping_loses_a_fact(cube):
    result = cube.by("shop.name", "brand.name", "shipped.month", "buyer").run()
    assert result.columns == ["region", "shop.name", "brand.name", "year", "month", "buyer", "revenue"]
    assert sum(row[-1] for row in result) == cube.run().fetchone()[0]


def test_measures_in_sql_bring_their_joins_and_mean_the_facts_columns(db, cube):
    view = cube.by("shop.region").measures("max(id)", worth="sum(price)", last="max(shipped.date)")
    sql = f"SELECT region, max(sale.id), sum(item_id * 1.5), DATE '2025-12-26' FROM {STAR} GROUP BY ALL ORDER BY 1"
    assert view.run().fetchall() == base(db, sql)


def test_steps_follow_the_hierarchy_and_ask_at_a_fork(cube):
    years = cube.drill_down("day")
    with pytest.raises(Fork) as fork:
        years.drill_down()
    assert fork.value.choices == ("day.month", "day.week")
    weeks = years.drill_down("day.week")
    assert weeks.drill_down().roll_up() == weeks
    assert weeks.drill_down().roll_up("day.year") == years
    assert weeks.roll_up().roll_up() == cube
    with pytest.raises(Fork):
        cube.by("day.date").roll_up("day")
    assert cube.by("day.date").roll_up("day.month") == cube.by("day.month")
    assert cube.by("day.month", "shop.name").roll_up("day") == cube.by("day.year", "shop.name")
    assert cube.by("buyer").roll_up() == cube


@pytest.mark.parametrize(
    ("level", "values", "condition"),
    [
        ("shop.name", ["O'Neill"], "name = 'O''Neill'"),
        ("shop.name", "Reno", "name = 'Reno'"),
        ("shop.name", ["Reno", None], "name = 'Reno' OR name IS NULL"),
        ("shop.name", [], "false"),
        ("day.date", [date(2026, 1, 1), "2026-01-02"], "day_id IN (12, 13)"),
        ("amount", [Decimal("2.00"), 3.0], "amount IN (2, 3)"),
        ("buyer", range(3), "buyer < 3"),
    ],
)
def test_dice_and_drill_through_keep_the_same_facts(db, cube, level, values, condition):
    view = cube.slice(level, None).dice({level: values})
    assert view.run().fetchall() == base(db, f"SELECT sum(amount) FROM {STAR} WHERE {condition}")
    cell = base(db, f"SELECT sale.* FROM {STAR} WHERE ({condition}) AND year = 2026")
    assert sorted(view.drill_through({"day.year": 2026})) == sorted(cell)


def test_top(db, cube):
    sql = "SELECT item_id, sum(amount) FROM sale GROUP BY 1 ORDER BY avg(amount) DESC, 1 LIMIT 2"
    view = cube.by("item_id").top(2, by="mean")
    assert view.run().fetchall() == base(db, sql)
    assert list(
        zip((row[0] for row in view.pivot("day.year").rows), view.pivot("day.year").row_totals, strict=True)
    ) == base(db, sql)


@pytest.mark.parametrize(("measure", "sql"), [("mean", "avg(amount)"), ("buyers", "count(DISTINCT buyer)")])
def test_a_pivots_totals_come_from_the_facts(db, cube, measure, sql):
    def expect(condition, *values):
        return pytest.approx(base(db, f"SELECT {sql} FROM {STAR} WHERE {condition}", values)[0][0])

    table = cube.by("shop.region", "day.month").pivot(measure=measure)
    in_row, in_column = "region IS NOT DISTINCT FROM ?", "year = ? AND month = ?"
    assert (table.rows, table.columns) == ([("West",), (None,)], [(2025, 12), (2026, 1)])
    assert table.cells == [[expect(f"{in_row} AND {in_column}", *r, *c) for c in table.columns] for r in table.rows]
    assert table.row_totals == [expect(in_row, *row) for row in table.rows]
    assert table.column_totals == [expect(in_column, *column) for column in table.columns]
    assert table.total == expect("true")
    assert [line.split()[1] for line in str(table).splitlines()[3:-1]] == ["West", "NULL", "(total)"]


def test_pivots_with_gaps_no_rows_and_no_facts(cube):
    assert cube.by("day.year").pivot("day.month").cells[0][0] is None
    assert (cube.pivot("day.year").rows, len(cube.pivot("day.year").column_totals)) == ([], 2)
    empty = cube.by("shop.region").slice("day.year", 1999).pivot("day.month")
    assert (empty.cells, empty.total) == ([], None)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda view: view.by("shop.regoin"), "shop.region"),
        (lambda view: view.measures("revnue"), "'revenue'"),
        (lambda view: view.measures("count(*); DROP TABLE sale"), "one expression"),
        (lambda view: view.drill_down("shpo"), "'shop'"),
        (lambda view: view.drill_down("brand"), "no hierarchy"),
        (lambda view: view.by("shop.name").drill_down(), "below shop.name"),
        (lambda view: view.slice("buyer", object()), "no value"),
        (lambda view: view.top(0), "above zero"),
        (lambda view: view.pivot(), "Name a level"),
    ],
)
def test_a_wrong_step_says_why(cube, step, message):
    with pytest.raises(rolap.ModelError, match=message):
        step(cube)


def test_bars_start_at_zero_and_skip_what_is_no_size(db):
    result = db.sql("FROM (VALUES ('up', 8::DOUBLE), ('down', -4), ('none', NULL), ('\x1b', 'inf')) t(way, n)")
    assert result.bars(width=25).splitlines() == [
        "way      n",
        "up     8.0      ████████",
        "down  -4.0  ████",
        "none  NULL",
        "\\x1b   inf",
    ]
    with pytest.raises(ChartError, match="column of numbers"):
        db.sql("SELECT 'a'").bars()


def test_plots(cube, tmp_path):
    pytest.importorskip("matplotlib")
    view = cube.by("brand.name", "day.year")
    revenues = [float(row[-1]) for row in view.run()]
    lines = view.plot("line", file=tmp_path / "line.png").axes[0]
    assert [text.get_text() for text in lines.get_legend().get_texts()] == ["$x^$", "Acme"]
    assert [size for line in lines.lines for size in line.get_ydata()] == revenues
    assert (tmp_path / "line.png").read_bytes().startswith(b"\x89PNG")
    assert sorted(bar.get_height() for bar in view.run().plot("bar").axes[0].patches) == sorted(revenues)
    assert view.pivot().plot("heatmap").axes[0].images[0].get_array().flatten().tolist() == revenues
    with pytest.raises(ChartError, match="two dimensions"):
        cube.by("day.year").plot("heatmap")


def test_a_pivot_as_a_frame(cube):
    table = cube.by("shop.region").pivot("day.month", "count(*)")
    frame = table.df()
    assert (frame.index.name, frame.columns.names) == ("region", ["year", "month"])
    assert frame.loc["West", (2026, 1)] == table.cells[0][1]
    assert cube.pivot("day.year", "count(*)").df().shape == (1, 2)
