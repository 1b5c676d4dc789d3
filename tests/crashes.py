"""Killing a writer at random moments. `python -m tests.crashes --kills 200` is the long run."""

import argparse
import subprocess
import sys
import time
from collections import Counter
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import duckdb

import rolap

BATCH = 20_000
VIEWS = {
    "sums": "SELECT region, batch, count(*), sum(x) FROM f JOIN d USING (k) GROUP BY ROLLUP (region, batch)",
    "extremes": "SELECT k, max(x), count(DISTINCT x), median(x) FROM f GROUP BY k",
}


def write_forever(path: Path) -> None:
    """Each step is announced before it starts; a batch is announced again once its load has returned."""
    db = rolap.connect(path)
    (last,) = db.sql("SELECT coalesce(max(batch), 0) FROM f").fetchone()
    for batch in count(last + 1):
        rows = path.with_name("batch.csv")
        db.sql(
            f"COPY (SELECT {batch} AS batch, i % 50 AS k, i * {batch} % 97 AS x FROM range({BATCH}) t(i)) TO '{rows}'"
        )
        print("load", flush=True)
        db.load("f", rows, force=True)
        print(f"committed {batch}\ndelete", flush=True)
        db.sql(f"DELETE FROM f WHERE batch < {batch - 4}; UPDATE d SET region = {batch % 5} WHERE k = {batch % 50}")
        print("refresh", flush=True)
        db.refresh()
        print("build", flush=True)
        name = list(VIEWS)[batch % 2]
        db.sql(f"CREATE OR REPLACE MATERIALIZED VIEW {name} AS {VIEWS[name]}")
        if batch % 3 == 0:
            print("close", flush=True)
            db.close()
            db = rolap.connect(path)


def kill_and_check(folder: Path, kills: int, seed: int) -> Counter[str]:
    """Returns how many kills came in each step."""
    path, rng, steps, committed = folder / "crashing.duckdb", Random(seed), Counter[str](), 0
    with rolap.connect(path) as db:
        db.sql(
            "CREATE TABLE f (batch INT, k INT, x INT);"
            "CREATE TABLE d AS SELECT i AS k, i % 5 AS region FROM range(50) t(i)"
        )
        db.sql("INSERT INTO f SELECT 0, i % 50, i % 97 FROM range(?) t(i)", [BATCH])
        db.sql(";".join(f"CREATE MATERIALIZED VIEW {name} AS {sql}" for name, sql in VIEWS.items()))
    for _ in range(kills):
        command = [sys.executable, "-m", "tests.crashes", "--write", path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1]) as writer:
            said = [writer.stdout.readline().strip()]
            time.sleep(rng.uniform(0, 1.2))
            assert writer.poll() is None, "the writer failed by itself"
            writer.kill()
            said += writer.stdout.read().splitlines()
        steps[said[-1].split()[0]] += 1
        committed = max([committed, *(int(line.split()[1]) for line in said if line.startswith("committed"))])
        _check(path, committed, read_only=rng.random() < 0.5)
    return steps


def _check(path: Path, committed: int, read_only: bool) -> None:
    with rolap.connect(path, read_only=read_only) as db:
        answers = [db.sql(f"{sql} ORDER BY ALL", route="aggregate").fetchall() for sql in VIEWS.values()]
        assert sorted(aggregate.name for aggregate in db.status().aggregates) == sorted(VIEWS)
        assert db.verify().ok
    with duckdb.connect(path, read_only=True) as duck:
        assert answers == [duck.execute(f"{sql} ORDER BY ALL").fetchall() for sql in VIEWS.values()]
        batches = dict(duck.execute("SELECT batch, count(*) FROM f GROUP BY batch").fetchall())
    assert set(batches.values()) == {BATCH}, "a batch is there in part"
    assert max(batches) >= committed, "a committed batch is lost"
    assert set(range(max(0, max(batches) - 4), max(batches))) <= batches.keys(), "an earlier batch is lost"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", type=Path, help="be the writer")
    arguments = parser.parse_args()
    if arguments.write:
        write_forever(arguments.write)
    with TemporaryDirectory() as temporary:
        steps = kill_and_check(Path(temporary), arguments.kills, arguments.seed)
        print("No row lost and no wrong answer. Kills by step:", dict(steps))
