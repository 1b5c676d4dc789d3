"""The commands: what they print where, and how they end."""

import json
import re
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from shutil import copy

import duckdb
import pytest
from click.testing import CliRunner

import rolap
from rolap.cli import grocery, main

ROLAP = [sys.executable, "-m", "rolap"]
BY_REGION = "SELECT region, sum(sales_amt) FROM sales JOIN market USING (market_id) GROUP BY region ORDER BY 1"


def run(*arguments, status=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def heed_ctrl_c():
    """Tests that run in the background would pass on an ignored SIGINT to their children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "grocery.duckdb"
    return path, run("demo", path, "--rows", 3000)


@pytest.fixture
def db(demo, tmp_path):
    return Path(copy(demo[0], tmp_path))


def aggregates(db):
    return {row["name"]: row for row in json.loads(run("status", db, "--format", "json").stdout)["aggregates"]}


def test_the_demo_shows_a_cube_from_an_aggregate(demo):
    path, result = demo
    assert "GROUP BY CUBE (region, category)" in result.stdout
    assert re.search(r"\(total\) +│ \(total\)", result.stdout)
    assert re.search(r"DuckDB alone .*\nWith rolap .* aggregate region_category_year", result.stdout)
    assert all(file.name.startswith(path.name) for file in path.parent.iterdir())


def test_the_demo_never_overwrites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("grocery.duckdb").write_text("mine")
    assert "never overwrites" in run("demo", status=1).stderr
    assert Path("grocery.duckdb").read_text() == "mine"


def test_an_interrupted_demo_leaves_nothing(tmp_path):
    command = [*ROLAP, "demo", "--rows", "50000000"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
    ) as process:
        while process.poll() is None and not list(tmp_path.glob("*/*.wal")):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("Interrupted.\n", 130)
    assert not list(tmp_path.iterdir())


def test_define_prints_only_an_inferred_model(db, tmp_path):
    inferred = run("define", db)
    assert "sales" in tomllib.loads(inferred.stdout)["cubes"]
    assert inferred.stderr.startswith("Defined 1 cube")
    (tmp_path / "model.toml").write_text(inferred.stdout)
    assert run("define", db, tmp_path / "model.toml").stdout == run("define", db, grocery.MODEL).stdout == ""


def test_materialize_by_levels_and_drop(db):
    measures = "revenue, max(coalesce(quantity, 0))"
    run("materialize", db, "sales", "--by", "market.state, time.year", "--measures", measures, "--name", "mine")
    assert {"market.state", "time.year"} <= set(aggregates(db)["mine"]["levels"])
    assert "mine: fresh" in run("status", db).stdout
    assert run("drop", db, "mine").stdout == "Dropped mine.\n"
    run("drop", db, "--all")
    assert not aggregates(db)


def test_materialize_for_a_workload(db, tmp_path):
    run("drop", db, "--all")
    (tmp_path / "asked.sql").write_text(BY_REGION)
    options = "--workload", tmp_path / "asked.sql", "--budget", "5%"
    assert "Would build" in run("materialize", db, *options, "--dry-run").stdout
    assert not aggregates(db)
    run("materialize", db, *options)
    assert "from aggregate" in run("shell", db, "-c", ".timer on", "-c", BY_REGION).stderr


def test_refresh_takes_in_an_outside_write(db):
    with duckdb.connect(db) as other:
        other.execute("DELETE FROM sales WHERE quantity = 2")
    assert {row["freshness"] for row in aggregates(db).values()} == {"stale"}
    run("refresh", db)
    assert {row["freshness"] for row in aggregates(db).values()} == {"fresh"}
    with duckdb.connect(db) as other:
        other.execute("DROP TABLE market")
    assert "Can't rebuild" in run("refresh", db, status=1).stdout


def test_verify_finds_damage_and_a_rebuild_repairs_it(db):
    run("verify", db)
    with duckdb.connect(db) as other:
        other.execute('UPDATE _rolap.aggregate_1 SET "count(*)" = 1 + "count(*)"')
    assert "region_category_year" in run("verify", db, status=1).stdout
    run("refresh", db, "--rebuild")
    run("verify", db)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["materialize", "--by", "market.stat"], 1, "Did you mean 'market.state'?"),
        (["materialize", "--budget", "lots"], 1, "A budget is"),
        (["materialize", "--workload", "missing.sql"], 1, "missing.sql"),
        (["define", "missing.toml"], 1, "missing.toml"),
        (["drop", "nothing"], 1, "nothing"),
        (["drop"], 2, "--all"),
        (["drop", "a", "--all"], 2, "--all"),
        (["status", "--wait", "-1"], 2, "--wait"),
        (["shell", "--format", "yaml"], 2, "markdown"),
        (["shell", "-f", "missing.sql"], 1, "missing.sql: No such file"),
        (["shell", "--read-only", "-c", "DROP TABLE sales"], 1, "read-only"),
    ],
)
def test_a_mistake_gets_a_message(demo, arguments, status, message):
    result = run(arguments[0], demo[0], *arguments[1:], status=status)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("command", ["define", "materialize", "refresh", "status", "verify"])
def test_a_mistyped_name_makes_no_file(tmp_path, command):
    assert "There is no file" in run(command, tmp_path / "typo.duckdb", status=1).stderr
    assert not list(tmp_path.iterdir())


def test_wait_outlasts_another_process(db):
    with rolap.connect(db):
        refused = subprocess.run([*ROLAP, "status", db], capture_output=True, text=True)
        waiting = subprocess.Popen([*ROLAP, "status", db, "--wait", "60"], stdout=subprocess.DEVNULL)
        time.sleep(0.5)
    assert (refused.returncode, waiting.wait()) == (1, 0)
    assert "held by another process" in refused.stderr


def test_a_query_imports_nothing_heavy(db):
    command = [sys.executable, "-X", "importtime", "-m", "rolap", "shell", db, "-c", BY_REGION]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.findall(r"\| +(numpy|numba|pyarrow|pandas|rich|prompt_toolkit|matplotlib)$", imported, re.MULTILINE)
