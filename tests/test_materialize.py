"""Models, aggregates by level, full cubes and the advisor."""

import json

import duckdb
import pytest

import rolap
from rolap.advisor import advise
from rolap.aggregates import build
from rolap.aggregates.sample import Sample
from rolap.cli import grocery
from tests.oracle import Twin, from_aggregates

STAR = "sales JOIN market USING (market_id) JOIN product USING (product_id) JOIN time USING (time_id)"
ROWS = 60_000


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    path = tmp_path_factory.mktemp("generated") / "grocery.duckdb"
    with duckdb.connect(path) as connection:
        grocery.generate(connection.execute, ROWS)
    return path


@pytest.fixture
def shop(twin, generated):
    twin.run(f"ATTACH '{generated}' (READ_ONLY); COPY FROM DATABASE grocery TO memory; DETACH grocery")
    twin.db.define(grocery.MODEL)
    return twin


@pytest.fixture
def scans(monkeypatch):
    """The aggregates that are computed from the fact table."""
    seen, scan_facts = [], build.scan_facts
    monkeypatch.setattr(
        build, "scan_facts", lambda *arguments: seen.append(arguments[1].name) or scan_facts(*arguments)
    )
    return seen


def stored(db):
    return {aggregate.name: aggregate.rows for aggregate in db.status().aggregates}


def test_levels_bring_their_ancestors_and_every_join(shop):
    (built,) = shop.db.materialize("sales", by=["market.state", "time.month"]).aggregates
    assert built.name == "sales_by_state_month"
    assert built.levels == ["market.state", "time.month", "market.region", "time.year", "time.quarter"]
    assert str(built).startswith("Built sales_by_state_month by market.state, time.month: ")
    shop.check(f"SELECT region, year, avg(sales_amt) FROM {STAR} GROUP BY CUBE (1, 2)", route="auto", source=built.name)


def test_nothing_is_built_twice_and_a_coarser_aggregate_is_rolled_up(shop, scans):
    shop.db.materialize(by=["market.state", "time.month"])
    again = shop.db.materialize(by=["time.month", "market.state"])
    assert [built.action for built in again.aggregates] == ["kept"]
    shop.db.materialize(by=["market.region"], measures=["revenue"], name="regions")
    assert scans == ["sales_by_state_month"]
    shop.check(f"SELECT region, sum(sales_amt) FROM {STAR} GROUP BY 1", source="regions")


def test_measures_may_be_sql_over_any_table_of_the_star(shop):
    shop.db.materialize(by=[], measures=["sum(quantity * product.price) / count(DISTINCT customer_id)", "max(age)"])
    shop.check(f"SELECT sum(quantity * price), count(DISTINCT customer_id) FROM {STAR}", source="sales_total")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cube": "sale"}, "Did you mean 'sales'"),
        ({"by": ["market.stat"]}, "Did you mean 'market.state'"),
        ({"by": [], "measures": ["revenu"]}, "Did you mean 'revenue'"),
        ({"by": [], "measures": ["sum(nope)"]}, "nope"),
        ({"by": [], "measures": ["count(*)); DROP TABLE sales; SELECT (1"]}, "one expression"),
        ({"by": [], "budget": "5%"}, "Leave out"),
        ({"name": "x"}, "one aggregate"),
        ({"budget": "lots"}, "not 'lots'"),
        ({"workload": "nowhere.sql"}, "Can't read the workload"),
        ({"workload": ["SELECT nope FROM sales"]}, "nope"),
        ({"workload": "history"}, "history has no query"),
        ({"full": True}, r"would have about [\d,]+ rows"),
    ],
)
def test_mistakes_are_named(shop, arguments, message):
    with pytest.raises(rolap.Error, match=message):
        shop.db.materialize(**arguments)
    assert stored(shop.db) == {}


def test_a_wrong_measure_names_its_key(shop, tmp_path):
    (tmp_path / "m.toml").write_text('[cubes.sales]\nmeasures.total = "sum(amount)"')
    with pytest.raises(rolap.ModelError, match=r"cubes\.sales\.measures\.total.*amount"):
        shop.db.define(tmp_path / "m.toml")
    assert "revenue" in shop.db.model.cube().measures


def test_a_full_cube_scans_the_facts_once(shop, scans):
    report = shop.db.materialize(by=["market.region", "product.category", "time.year"], full=True)
    assert len(report.aggregates) == 8
    assert len(scans) == 1
    assert shop.check(f"SELECT year, sum(quantity) FROM {STAR} GROUP BY 1").sources[0].rows == 3
    assert shop.db.verify().ok


def test_the_budget_holds_even_if_the_estimates_are_far_off(shop, monkeypatch):
    monkeypatch.setattr(Sample, "at_most", lambda sample, keys: sample.groups(keys) / 5)
    assert sum(planned.rows for planned in shop.db.materialize(budget=3000, dry_run=True).aggregates) > 3000
    built = {aggregate.name: aggregate.rows for aggregate in shop.db.materialize(budget=3000).aggregates}
    assert built == stored(shop.db)
    assert 1500 < sum(built.values()) <= 3000
    assert shop.db.verify().ok


def test_a_cube_that_is_sure_to_be_small_needs_no_sample(shop, monkeypatch):
    monkeypatch.delattr(Sample, "groups")
    assert len(shop.db.materialize(by=["market.region", "time.year", "customer.segment"], full=True).aggregates) == 8


def test_a_full_cube_does_not_rely_on_duckdbs_statistics(twin: Twin, tmp_path, monkeypatch) -> None:
    (tmp_path / "model.toml").write_text('dimensions.d.key = "k"\ncubes.f.joins.d = "k"')
    twin.run("CREATE TABLE d AS SELECT 1 AS k; CREATE TABLE f AS SELECT 1 AS k, 1 a, 1 b, i FROM range(5000) AS r(i)")
    twin.run("UPDATE f SET a = i, b = i")
    twin.db.define(tmp_path / "model.toml")
    with pytest.raises(rolap.MaterializeError, match="about 5,001 rows"):
        twin.db.materialize(by=["a"], full=True, budget=100)
    monkeypatch.setattr(advise, "_FULL_CUBE_ROWS", 0)
    with pytest.raises(rolap.MaterializeError, match=r"about 15,001 rows .* the limit is 10,000"):
        twin.db.materialize(by=["a", "b"], full=True)
    assert len(twin.db.materialize(by=["a"], full=True).aggregates) == 2


def test_the_advisor_keeps_to_its_budget_and_to_its_choice(shop):
    planned = shop.db.materialize(dry_run=True)
    assert stored(shop.db) == {}
    assert planned.expected_gain > 1
    built = shop.db.materialize()
    assert [(a.name, a.rows) for a in built.aggregates] == [(a.name, a.rows) for a in planned.aggregates]
    assert sum(stored(shop.db).values()) <= ROWS / 10
    assert shop.db.materialize().aggregates == []
    shop.check(
        f"SELECT region, category, sum(sales_amt) FROM {STAR} GROUP BY CUBE (1, 2)", route="auto", source="aggregate"
    )


def test_a_workload_serves_other_constants_and_neighbouring_levels(shop, tmp_path):
    query = f"SELECT {{}}, max(quantity), count(DISTINCT customer_id) FROM {STAR} WHERE category = {{}} GROUP BY 1"
    (tmp_path / "w.sql").write_text(f"-- mine\n{query.format('state', '?')};\nSET threads = 1;", encoding="utf-8-sig")
    report = shop.db.materialize(workload=tmp_path / "w.sql", budget="20%")
    assert "Passed over 1 statement" in str(report)
    for level in ("region", "state", "city"):
        shop.check(query.format(level, "'Bakery'"), route="auto", source="aggregate")


def test_calls_that_cannot_retract_are_stored_only_where_they_are_asked(shop):
    spread = "SELECT region, stddev(quantity), max(quantity) FROM sales JOIN market USING (market_id) GROUP BY 1"
    total = "SELECT name, sum(quantity) FROM sales JOIN product USING (product_id) GROUP BY 1"
    shop.db.materialize(workload=[spread, total])
    shop.check(spread, route="auto", source="aggregate")
    shop.check(total.replace("quantity", "sales_amt"), route="auto", source="aggregate")  # a measure of the cube
    for aggregate in shop.db.status().aggregates:
        assert "sum(sales.quantity)" in aggregate.partials
        assert ("max(sales.quantity)" in aggregate.partials) == any("market" in level for level in aggregate.levels)
    assert shop.db.materialize(workload=[spread, total]).aggregates == []


def test_history_holds_shapes_without_values_and_guides_the_advisor(tmp_path):
    path = tmp_path / "g.duckdb"
    query = f"SELECT region, sum(CASE WHEN name = 'Secret' THEN quantity END) FROM {STAR} WHERE year = 2025 GROUP BY 1"
    with rolap.connect(path) as db:
        grocery.generate(db.sql, ROWS)
        db.define()
    with rolap.connect(path, read_only=True) as dashboard:
        for _ in range(3):
            dashboard.sql(query).fetchall()
    saved = json.loads(path.with_name("g.duckdb.history").read_text())["entries"]
    assert not any(value in text for value in ("Secret", "2025") for text in saved[0][:2])
    with rolap.connect(path) as db:
        (miss,) = db.status().misses
        assert (miss.query, miss.times) == ("sum(sales.quantity) by time.year, product.name, market.region", 3)
        db.materialize(workload="history")
        assert from_aggregates(db.explain(query))


def test_timestamps_in_a_workload_are_stored_by_day(twin):
    twin.run(
        "CREATE TABLE f AS SELECT TIMESTAMP '2025-01-01' + INTERVAL (i) MINUTE AS ts, i AS x FROM range(90000) t(i)"
    )
    query = "SELECT month(ts), sum(x) FROM f WHERE ts >= '2025-01-10' GROUP BY 1"
    twin.db.materialize(workload=[query])
    twin.check(query, route="auto", source="aggregate")


def test_long_names_keep_whole_columns_and_empty_columns_are_no_levels(twin, tmp_path):
    a, b, c = (f"{letter}_column_with_a_long_name" for letter in "abc")
    twin.run(f"CREATE TABLE f AS SELECT i % 2 {a}, i % 3 {b}, i % 5 {c}, NULL::TEXT AS empty FROM range(900) t(i)")
    (tmp_path / "m.toml").write_text('cubes.f.measures.n = "count(*)"')
    twin.db.define(tmp_path / "m.toml")
    assert twin.db.materialize(by=[a, b, c], dry_run=True).aggregates[0].name == f"f_by_{a}_{b}"
    advised = twin.db.materialize(dry_run=True).aggregates
    assert {level for planned in advised for level in planned.levels} == {a, b, c}


def test_a_lattice_of_millions_of_nodes(twin, tmp_path):
    for d in range(12):
        twin.run(
            f"CREATE TABLE d{d} AS SELECT i AS d{d}_id, i // 4 AS a, i // 12 AS b, i // 24 AS c FROM range(48) t(i)"
        )
    keys = ", ".join(f"(hash(i, {d} * i) % 48)::BIGINT AS d{d}_id" for d in range(12))
    twin.run(f"CREATE TABLE f AS SELECT {keys}, i % 9 AS amount FROM range(30000) t(i)")
    dimensions = "".join(
        f'dimensions.d{d} = {{ key = "d{d}_id", hierarchies.h = ["c", "b", "a"] }}\n' for d in range(12)
    )
    joins = "".join(f'cubes.f.joins.d{d} = "d{d}_id"\n' for d in range(12))
    (tmp_path / "m.toml").write_text(dimensions + joins)
    twin.db.define(tmp_path / "m.toml")
    assert twin.db.materialize(dry_run=True).expected_gain > 1
    with pytest.raises(rolap.MaterializeError, match=r"has [\d,]{9,} cuboids"):
        twin.db.materialize(full=True)


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_an_interrupted_build_leaves_the_warehouse_as_it_was(shop, error):
    shop.db.materialize(by=["market.city"])
    before = shop.db.sql("SHOW ALL TABLES").fetchall()

    def stop_half_way(step, done):
        if done > 0.5:
            raise error

    with pytest.raises(error):
        shop.db.materialize(by=["market.region", "time.year"], full=True, progress=stop_half_way)
    assert shop.db.sql("SHOW ALL TABLES").fetchall() == before
    shop.check(f"SELECT city, count(*) FROM {STAR} GROUP BY 1", source="sales_by_city")


def test_a_memory_limit_leaves_the_warehouse_as_it_was(shop):
    shop.db.sql("SET temp_directory = ''; SET memory_limit = '24MB'")
    with pytest.raises(rolap.Error, match="Memory"):
        shop.db.materialize(by=["basket_id", "product.name", "customer.name", "time.date"])
    shop.db.sql("RESET memory_limit")
    assert stored(shop.db) == {}


def test_advised_on_half_of_mondrians_queries_it_serves_the_other_half(foodmart: Twin, test_data):
    lines = (test_data / "foodmart" / "queries.jsonl").read_text().splitlines()
    queries = [json.loads(line)["sql"] for line in lines]
    foodmart.db.define()
    report = foodmart.db.materialize("sales_fact_1997", workload=queries[::2], budget="500%")
    facts = report.aggregates[0].fact_rows
    assert sum(built.rows for built in report.aggregates) <= 5 * facts
    assert max(built.rows for built in report.aggregates) <= facts / 2
    served = sum(from_aggregates(foodmart.check(sql, route="auto")) for sql in queries[1::2])
    assert served >= 0.85 * len(queries[1::2])


def test_a_join_that_many_facts_miss_is_made_only_where_it_is_needed(shop):
    shop.run("UPDATE sales SET customer_id = NULL WHERE basket_id % 5 = 0")
    by_region = "SELECT region, sum(sales_amt) FROM sales JOIN market USING (market_id) {} GROUP BY region"
    shop.db.materialize(workload=[by_region.format("")])
    shop.check(by_region.format(""), source="aggregate")
    of_members = by_region.format("JOIN customer USING (customer_id)")
    shop.check(of_members, source="base")
    shop.db.materialize(workload=[of_members])
    shop.check(of_members, source="aggregate")


def test_an_aggregates_bytes_include_its_dictionary(tmp_path):
    with rolap.connect(tmp_path / "visits.duckdb") as db:
        db.sql("CREATE TABLE visits AS SELECT hash(i) AS visitor FROM range(40_000) AS t(i)")
        db.sql("CREATE MATERIALIZED VIEW v AS SELECT count(DISTINCT visitor) FROM visits")
        db.sql("CHECKPOINT")
        assert db.status().aggregates[0].bytes >= 8 * 40_000
