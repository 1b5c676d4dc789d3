"""Auditing data against a model."""

import duckdb
import pytest

from rolap.ingest.inference.audit import audit_model
from rolap.model import parse_model

MODEL = parse_model("""
    [dimensions.market]
    table = "geo.market"
    key = "market_id"
    hierarchies.place = ["state", "city"]

    [dimensions.shelf]
    key = ["market_id", "shelf"]
    hierarchies.floor = ["market_id", "aisle"]
    joins.market = "market_id"

    [dimensions.time]
    key = "date"
    hierarchies.monthly = ["year", "month", "date"]

    [cubes.sales]
    joins = { market = "market_id", shelf = ["market_id", "shelf"], time = "date" }
""")
CLEAN = """
CREATE SCHEMA geo;
CREATE TABLE geo.market AS FROM (VALUES (1, 'Portland', 'OR'), (2, 'Salem', 'OR'), (3, 'Bangor', 'ME'))
    t(market_id, city, state);
CREATE TABLE shelf AS SELECT market_id, i AS shelf, i // 2 AS aisle FROM geo.market, range(8) t(i);
CREATE TABLE time AS SELECT DATE '2025-01-01' + i::INT AS date, year(date) AS year, month(date) AS month
    FROM range(380) t(i);
CREATE TABLE sales AS SELECT market_id, shelf, DATE '2025-03-01' AS date FROM shelf;
"""


def audit(damage):
    with duckdb.connect() as connection:
        connection.execute(CLEAN + damage)
        return audit_model(MODEL, lambda sql: connection.sql(sql).fetchall())


def test_null_keys_and_levels_that_repeat_by_design_are_not_findings():
    assert audit("INSERT INTO sales VALUES (NULL, NULL, NULL)") == ()


@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        (
            "INSERT INTO sales (market_id) VALUES (9), (9), (5), (6), (7)",
            "sales has 5 orphan rows whose market_id is not in geo.market: 9, 5, 6 and 1 more.",
        ),
        (
            "INSERT INTO sales VALUES (1, 99, NULL)",
            "sales has 1 orphan row whose (market_id, shelf) is not in shelf: (1, 99).",
        ),
        (
            "INSERT INTO shelf VALUES (4, 0, 0)",
            "shelf has 1 orphan row whose market_id is not in geo.market: 4.",
        ),
        (
            "ALTER TABLE sales ALTER date TYPE VARCHAR; INSERT INTO sales (date) VALUES ('n/a' || chr(10))",
            "sales has 1 orphan row whose date is not in time: 'n/a\\n'.",
        ),
        (
            "INSERT INTO geo.market VALUES (2, 'Eugene', 'OR')",
            "geo.market has 1 duplicate key in market_id, so a join to it repeats rows: 2 (2 rows).",
        ),
        (
            "INSERT INTO geo.market VALUES (4, 'Portland', 'ME')",
            "geo.market has a broken hierarchy, with 1 city value under more than one state: "
            "'Portland' (under 'ME' and 'OR').",
        ),
    ],
)
def test_a_finding_gives_counts_and_examples(damage, finding):
    assert audit(damage) == (finding,)
