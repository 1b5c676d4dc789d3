"""The SQL that a real BI tool sends: Mondrian's queries over FoodMart, from a handful of declared views."""

import json
from pathlib import Path

from tests.oracle import Twin, is_accelerated
from tests.sqltext import statements

VIEWS = statements((Path(__file__).parents[1] / "schemas" / "foodmart_views.sql").read_text())


def test_the_views_are_a_handful() -> None:
    assert len(VIEWS) <= 8


def test_mondrians_queries_come_from_the_views(foodmart: Twin, test_data: Path) -> None:
    for view in VIEWS:
        foodmart.run(view)
    check_queries(foodmart, test_data, "aggregate")


def test_mondrians_queries_come_from_the_indexes(foodmart: Twin, test_data: Path) -> None:
    for cube in foodmart.db.define().model.cubes:
        foodmart.db.index(cube)
    check_queries(foodmart, test_data, "index")


def check_queries(foodmart: Twin, test_data: Path, route: str) -> None:
    queries = [json.loads(line) for line in (test_data / "foodmart" / "queries.jsonl").read_text().splitlines()]
    assert len(queries) == 822

    wrong, from_base = {}, []
    for query in queries:
        try:
            plan = foodmart.check(query["sql"], route=route)
            assert plan is not None, "DuckDB can't run it"
        except Exception as error:  # carry on, to tell one odd query from a general fault
            wrong[query["id"]] = error
        else:
            if not is_accelerated(plan):
                from_base.append(query["id"])

    assert not wrong, f"{len(wrong)} went wrong: {', '.join(wrong)}\nThe first: {next(iter(wrong.values()))}"
    assert len(from_base) <= 0.15 * len(queries), f"{len(from_base)} came from the base tables: {from_base}"
