"""Queries that are left to DuckDB unplanned, because it skips most of a table that is in the order of a column."""

from collections.abc import Iterator
from datetime import date

import pytest

import rolap
from rolap.index import cost
from tests.oracle import Twin

SKIPS = "DuckDB skips all but"
TOTAL = "SELECT sum(qty) FROM sales"


@pytest.fixture(scope="module")
def twin(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Twin]:
    """Nine row groups, and an open index."""
    model = tmp_path_factory.mktemp("glance") / "model.toml"
    model.write_text('dimensions.shop.key = "shop_id"\ncubes.sales.joins.shop = "shop_id"')
    with Twin() as twin:
        twin.run("""
            CREATE TABLE shop AS SELECT i AS shop_id, i % 3 AS region FROM range(9) AS r(i);
            CREATE TABLE sales AS SELECT i AS id, i % 9 AS shop_id, i % 50 AS qty, (i / 100)::DECIMAL(9, 2) AS running,
                DATE '2020-01-01' + (i // 1000)::INTEGER AS day, TIMESTAMP '2020-01-01' + to_seconds(i) AS sold_at
            FROM range(1100000) AS r(i)
        """)
        twin.db.define(model)
        twin.db.sql("SET threads = 1")  # so that the index meets the rows in the table's order
        twin.db.index()
        twin.check(TOTAL, route="index", source="index")
        yield twin


@pytest.mark.parametrize(
    ("sql", "params"),
    [
        (f"{TOTAL} WHERE id = 700000", None),
        (f'{TOTAL} AS s WHERE qty BETWEEN 1 AND 9 AND s."ID" IN (5, 1000000)', None),
        (f"{TOTAL} WHERE running BETWEEN 5000.5 AND 5100 GROUP BY qty ORDER BY 1 LIMIT 3", None),
        (f"{TOTAL} WHERE day >= DATE '2021-01-01' AND day < '2021-01-03'", None),
        (f"{TOTAL} WHERE sold_at < '2020-01-01 10:00'::TIMESTAMP", None),
        (f"{TOTAL} JOIN shop USING (shop_id) WHERE region = ? AND day = ?", [1, date(2021, 5, 5)]),
        ("FROM sales WHERE id > $least", {"least": 1_099_990}),
    ],
)
def test_a_look_up_is_not_planned(twin: Twin, sql: str, params: object) -> None:
    assert SKIPS in str(twin.check(sql, params, route="auto", source="base"))
    assert SKIPS not in str(twin.db.explain(sql, params, route="index"))


@pytest.mark.parametrize(
    "condition",
    [
        *("id > 5", "qty = 5", "id <> 5", "id = 5 OR qty = 1", "NOT id = 5", "id % 7 = 5", "id = 5 + qty", "id = NULL"),
        *("id = 1e400", "day = 'infinity'", "id IN (1, 99999999999999999999999)", "id = 5 UNION ALL SELECT 1"),
    ],
)
def test_anything_else_is(twin: Twin, condition: str) -> None:
    assert SKIPS not in str(twin.check(f"{TOTAL} WHERE {condition}", route="auto"))


def test_another_tables_column_is_not_taken_for_the_facts(twin: Twin) -> None:
    joined = f"{TOTAL} JOIN (VALUES (1, 5)) AS other(shop_id, id) USING (shop_id)"
    assert SKIPS not in str(twin.check(f"{joined} WHERE other.id = 5", route="auto"))
    assert SKIPS in str(twin.check(f"{joined} WHERE sales.id = 5", route="auto"))


def test_each_statement_is_judged_by_its_own_parameters(twin: Twin) -> None:
    plans = (twin.check(f"{TOTAL} WHERE id < ?", [most], route="auto") for most in (5, 900_000, 7))
    assert [SKIPS in str(plan) for plan in plans] == [True, False, True]


def test_errors_still_come_at_the_call(twin: Twin) -> None:
    for _ in range(2):
        with pytest.raises(rolap.Error, match="nothing"):
            twin.db.sql("SELECT nothing FROM sales WHERE id = 5")


def test_a_shape_that_takes_time_is_planned_in_the_end(twin: Twin, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(cost, "_FEW_ROWS", 0)
    monkeypatch.setattr(cost, "_PLANNING_PAYBACK", 1e-9)
    for sql in ("SELECT max(qty), count(*) FROM sales", "SELECT min(qty) FROM sales WHERE id < 9"):
        assert "planning waits" in str(twin.db.explain(sql))
        twin.db.sql(sql).fetchall()
        assert "planning waits" not in str(twin.db.explain(sql))


def test_an_aggregate_still_answers(twin: Twin) -> None:
    twin.run("CREATE MATERIALIZED VIEW days AS SELECT day, sum(qty) FROM sales GROUP BY day")
    try:
        twin.check(TOTAL, route="index", source="index")
        twin.check("SELECT sum(qty) AS n FROM sales WHERE day = '2021-01-01'", route="auto", source="days")
        twin.check(TOTAL, route="auto", source="days")
        assert SKIPS in str(twin.db.explain(f"{TOTAL} WHERE id = 5"))
    finally:
        twin.run("DROP MATERIALIZED VIEW days")
        twin.check(TOTAL, route="index", source="index")
