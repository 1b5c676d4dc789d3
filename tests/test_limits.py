"""Extreme statements and warehouses: each works, or is refused clearly."""

import pytest

import rolap
from tests.oracle import Twin

COLUMNS = [f"c{number}" for number in range(20)]


@pytest.fixture(scope="module")
def wide():
    with Twin() as twin:
        keys = ", ".join(f"(range >> {number % 3}) % 2 AS {name}" for number, name in enumerate(COLUMNS))
        twin.run(f"CREATE TABLE f AS SELECT {keys}, range AS x FROM range(2000)")
        twin.run(f"CREATE MATERIALIZED VIEW v AS SELECT {', '.join(COLUMNS)}, sum(x) FROM f GROUP BY ALL")
        yield twin


@pytest.mark.parametrize(("values", "source"), [(10_000, "v"), (30_000, "base")])
def test_a_huge_in_list(wide, values, source):
    wide.check(f"SELECT sum(x) FROM f WHERE c0 IN ({', '.join(map(str, range(1, values)))})", source=source)


def test_a_long_chain_of_conditions(wide):
    wide.check(f"SELECT sum(x) FROM f WHERE {' OR '.join(f'c0 = {value}' for value in range(1, 900))}", source="v")


def test_deep_nesting(wide):
    wide.check(f"{'FROM (' * 20}SELECT sum(x) FROM f{')' * 20}", source="v")
    wide.check(f"SELECT sum(x) FROM f WHERE {'(' * 150}c0 = 1{')' * 150}")
    with pytest.raises(rolap.QueryError, match="depth"):
        wide.db.sql(f"{'FROM (' * 3000}SELECT sum(x) FROM f{')' * 3000}")


def test_columns_that_triple_at_every_step_are_not_written_out(wide):
    steps = "".join(f", s{step + 1} AS (SELECT c + c - c AS c, x FROM s{step})" for step in range(30))
    wide.check(f"WITH s0 AS (SELECT c0 AS c, x FROM f){steps} SELECT c, sum(x) FROM s30 GROUP BY c", source="base")


def test_a_cube_of_twenty_columns_is_refused_as_duckdb_refuses_it(wide):
    query = f"SELECT sum(x) FROM f GROUP BY CUBE ({', '.join(COLUMNS)})"
    for sql in (query, f"CREATE MATERIALIZED VIEW c AS {query}"):
        with pytest.raises(rolap.QueryError, match="grouping set"):
            wide.db.sql(sql)
    with pytest.raises(rolap.MaterializeError, match="1,048,576 cuboids"):
        wide.db.materialize(by=COLUMNS, full=True)


def test_names_with_quotes_spaces_and_other_scripts(twin):
    facts, shops, region, amount = '"売上 ""2026"""', '"l\'étal"', '"Регион; --"', '"sum(€)"'
    twin.run(f'CREATE TABLE {shops} AS SELECT range AS "étal id", range % 3 AS {region} FROM range(9)')
    twin.run(f'CREATE TABLE {facts} AS SELECT range % 9 AS "étal id", range AS {amount} FROM range(3000)')
    query = f'SELECT {region}, sum({amount}) FROM {facts} JOIN {shops} USING ("étal id") GROUP BY ROLLUP (1)'
    twin.db.define()
    twin.db.materialize(workload=[query])
    twin.run(f"DELETE FROM {facts} WHERE {amount} < 5")
    twin.check(query, source="aggregate")
    twin.db.refresh()
    assert twin.db.verify().ok
    assert twin.db.mine.kmeans(shops, features=["Регион; --"], k=3).columns == ["étal id", "Регион; --", "cluster"]
