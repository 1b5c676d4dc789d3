"""The examples in the README, in docs/ and in sql/ all run."""

import re
import shutil
from pathlib import Path

import pytest

import rolap
from docs import generate
from rolap.cli import grocery
from tests.oracle import Twin, from_aggregates
from tests.sqltext import statements

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"^```(python|sql)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "grocery.duckdb"
    with rolap.connect(path) as db:
        grocery.generate(db.sql, 20_000)
        db.define(grocery.MODEL)
    return path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if _BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_a_pages_examples_run_in_order(page, demo, tmp_path, monkeypatch):
    shutil.copy(demo, tmp_path)
    for folder in ("schemas", "sql"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    names = {}
    with rolap.connect("grocery.duckdb") as db:
        for language, code in _BLOCK.findall(page.read_text()):
            if language == "sql":
                db.sql(code).fetchall()
            else:
                exec(compile(code, str(page), "exec"), names)
    for value in names.values():
        if isinstance(value, rolap.Warehouse):
            value.close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_pages_are_current():
    assert [path.name for path, text in generate.pages().items() if path.read_text() != text] == []


def test_the_walk_throughs_come_from_an_aggregate():
    with Twin() as twin:
        grocery.generate(twin.run, 5000)
        twin.db.define(grocery.MODEL)
        twin.db.materialize(by=["market.market_id", "product.product_id", "time.time_id", "customer.customer_id"])
        queries = [query for file in sorted((ROOT / "sql").glob("*.sql")) for query in statements(file.read_text())]
        assert [query for query in queries if not from_aggregates(twin.check(query))] == []
