"""The examples in the README, in docs/ and in sql/ all run."""

import glob
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas
import pytest

import rolap
from docs import generate
from rolap.cli import grocery
from rolap.model import parse_model
from tests.oracle import Twin, from_aggregates
from tests.sqltext import statements
from tests.test_cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"^```(python|sql)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# A usage line is no example, and test_spark.py runs the commands that need a cluster.
_COMMAND = re.compile(r"^\$ (?:psql .* \| )?rolap (?!.*(?:\[OPTIONS|--spark))(.*)", re.MULTILINE)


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


@pytest.fixture(scope="module")
def shop_files(tmp_path_factory):
    """What the commands' examples load."""
    folder = tmp_path_factory.mktemp("shop")
    (folder / "exports").mkdir()
    product = pandas.DataFrame({"product_id": range(6), "category": list("aabbcc")})
    days = [f"2026-03-{10 + at % 7}" for at in range(900)]
    sales = pandas.DataFrame({"product_id": list(range(6)) * 150, "day": days, "amount": range(900)})
    product.to_csv(folder / "exports/product.csv", index=False)
    product.to_excel(folder / "products.xlsx", index=False)
    sales[:800].to_csv(folder / "exports/sales.csv", index=False)
    sales[800:].to_csv(folder / "sales-1.csv.gz", index=False)
    sales[sales.day == "2026-03-14"].to_csv(folder / "fix.csv", index=False)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if _COMMAND.search(page.read_text())], ids=lambda page: page.name
)
def test_a_pages_commands_run_in_order(page, demo, shop_files, tmp_path, monkeypatch):
    shutil.copy(demo, tmp_path)
    shutil.copytree(shop_files, tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "sql", tmp_path / "sql")
    monkeypatch.chdir(tmp_path)
    commands = _COMMAND.findall(page.read_text())
    if not any(command.startswith("load") for command in commands):
        run("load", "shop.duckdb", *Path("exports").iterdir())
    for command in commands:
        command, _, output = command.partition("  #")[0].partition(" > ")
        words = [found for word in shlex.split(command) for found in glob.glob(word) or [word]]  # noqa: PTH207
        result = run(*words, stdin="product_id,day,amount\n1,2026-04-01,5\n" if words[-1] == "-" else "")
        if output:
            Path(output.strip()).write_text(result.stdout)


def example(page, language):
    (code,) = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    return code


def test_the_notebook_example_runs(demo, tmp_path):
    cells = f"import rolap; db = rolap.connect({str(demo)!r}, read_only=True)\n{example('python.md', 'ipython')}"
    command = [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", "-c", cells]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    with rolap.connect(demo, read_only=True) as db:
        assert f" {db.sql('SELECT count(*) FROM sales').fetchone()[0]} " in shown


def test_the_example_model_is_valid():
    assert list(parse_model(example("models.md", "toml")).cubes) == ["sales"]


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
