"""Opening, sharing and closing a warehouse, and what results give."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import duckdb
import pytest

import rolap
from rolap.store.database import Database

SETUP = """
    CREATE TABLE f AS SELECT i % 5 AS k, 1 AS x FROM range(20000) t(i);
    CREATE MATERIALIZED VIEW v AS SELECT k, sum(x) FROM f GROUP BY k
"""
TOTAL = "SELECT sum(x) FROM f"


@pytest.fixture
def path(tmp_path):
    with rolap.connect(tmp_path / "w.duckdb") as db:
        db.sql(SETUP)
    return tmp_path / "w.duckdb"


def total(db, source="aggregate"):
    result = db.sql(TOTAL)
    (value,) = result.fetchone()
    assert source in (None, result.sources[0].kind)
    return value


def test_results_in_each_form():
    result = rolap.connect().sql(f"{SETUP}; SELECT k, sum(x) AS x FROM f GROUP BY k ORDER BY k LIMIT ?", [2])
    assert (result.columns, result.types) == (["k", "x"], ["BIGINT", "HUGEINT"])
    assert result.fetchall() == list(result) == [(0, 4000), (1, 4000)]
    assert result.to_arrow_table().column("k").to_pylist() == result.df().k.tolist() == list(result.pl()["k"]) == [0, 1]


def test_a_query_is_read_afresh_and_a_write_runs_once(path):
    with rolap.connect(path) as db:
        query, write = db.sql(TOTAL), db.sql("INSERT INTO f VALUES (1, 5) RETURNING x")
        assert write.fetchall() == write.fetchall() == [(5,)]
        assert query.fetchall() == [(20005,)]
    with pytest.raises(rolap.Error, match="closed"):
        query.fetchall()


def test_querying_adds_nothing(tmp_path):
    path = tmp_path / "plain.duckdb"
    with duckdb.connect(path) as duck:
        duck.execute("CREATE TABLE f AS SELECT 1 AS x")
    before = path.read_bytes()
    with rolap.connect(path) as db:
        assert total(db, "base") == 1
        assert db.status().aggregates == db.sql("FROM rolap_cubes").fetchall() == []
        assert db.refresh().ok
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_connections_share_one_truth(path):
    with rolap.connect(path) as one, rolap.connect(path) as other, rolap.connect(path, read_only=True) as reader:
        assert total(one) == total(reader) == 20000
        other.sql("DELETE FROM f WHERE k = 0")
        assert total(one) == total(reader) == 16000
        other.sql("UPDATE f SET x = 2 FROM range(1)")
        assert total(one, "base") == 32000
        with pytest.raises(rolap.Error, match="read-only"):
            reader.sql("DELETE FROM f")
        with pytest.raises(rolap.Error, match="read-only"):
            reader.refresh()


def test_a_transaction_keeps_its_snapshot_while_others_write_and_refresh(path):
    with rolap.connect(path) as db:
        other = db.cursor()
        with db.transaction():
            assert total(db) == 20000
            other.sql("UPDATE f SET x = 2 FROM range(1)")
            assert total(db) == 20000
            other.refresh()
            assert total(db) == 20000
        assert total(db) == 40000


def test_writes_that_overlap_are_never_miscounted(path):
    with rolap.connect(path) as db:
        other = db.cursor()
        with db.transaction():
            db.sql("INSERT INTO f VALUES (7, 100), (8, 1000); DELETE FROM f WHERE k = 8")
            other.sql("INSERT INTO f VALUES (9, 30)")
        assert total(db, None) == 20130
        db.refresh()
        assert total(db) == 20130


def test_a_view_never_costs_a_writer_its_commit(path):
    with rolap.connect(path) as db:
        other = db.cursor()
        with db.transaction():
            db.sql("DELETE FROM f WHERE k = 0")
            with pytest.raises(rolap.MaterializeError, match="uncommitted"):
                other.drop("v")
        with db.transaction():
            assert total(db) == 16000
            other.drop("v")
            db.sql("DELETE FROM f WHERE k = 1")
        assert total(db, "base") == 12000


def test_a_transaction_rolls_back_on_any_error(path):
    with rolap.connect(path) as db:
        with pytest.raises(ZeroDivisionError), db.transaction():
            db.sql("DELETE FROM f WHERE k = 0")
            assert total(db) == 16000
            raise ZeroDivisionError
        assert total(db) == 20000


def test_a_transaction_that_a_statement_has_failed_does_not_pass_for_committed(path):
    with rolap.connect(path) as db:
        with pytest.raises(rolap.QueryError, match="rolled back"), db.transaction():
            db.sql("DELETE FROM f WHERE k = 0")
            with pytest.raises(rolap.QueryError):
                db.sql("INSERT INTO f SELECT 1, k::VARCHAR || 'x' FROM f")
        assert total(db) == 20000


def test_readers_see_a_consistent_state_during_writes_and_refreshes(path):
    # Every write keeps the sum equal to the count, which the query takes from the base table.
    both = "SELECT (SELECT sum(x) FROM f), (SELECT count(*) FROM f WHERE x > 0)"
    done = threading.Event()

    def read(cursor):
        seen = []
        while not done.is_set():
            seen += cursor.sql(both).fetchall()
        return seen

    with rolap.connect(path) as db, ThreadPoolExecutor() as pool:
        readers = [pool.submit(read, db.cursor()) for _ in range(2)]
        try:
            for n in range(10, 22):
                db.sql(f"INSERT INTO f SELECT {n}, 1 FROM range({n}); DELETE FROM f WHERE k = {n - 2}")
                db.refresh(rebuild=n % 4 == 0)
        finally:
            done.set()
        seen = [row for reader in readers for row in reader.result()]
    assert len(set(seen)) > 1
    assert all(summed == counted for summed, counted in seen)


def test_plain_connections_are_kept_out_and_named(path):
    with rolap.connect(path), pytest.raises(duckdb.Error):
        duckdb.connect(path)
    with duckdb.connect(path), pytest.raises(rolap.OpenError, match="plain DuckDB connection"):
        rolap.connect(path)


def test_waiting_for_another_process(path):
    script = "import duckdb, sys; held = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        with pytest.raises(rolap.OpenError, match=f"another process.*{holder.pid}.*wait="):
            rolap.connect(path)
        threading.Timer(0.2, holder.communicate, [b"\n"]).start()
        with rolap.connect(path, wait=30) as db:
            assert total(db) == 20000


def test_a_script_that_forgets_to_close_still_closes_cleanly(path):
    stamp = path.with_name("w.duckdb.stamp")
    stamp.unlink()
    script = "import rolap, sys; db = rolap.connect(sys.argv[1]); c = db.cursor(); c.sql('DELETE FROM f WHERE k = 1')"
    subprocess.run([sys.executable, "-c", script, path], check=True)
    assert stamp.exists()
    assert not path.with_name("w.duckdb.wal").exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("missing.duckdb", {"read_only": True}, "no file"),
        ("no/folder.duckdb", {}, "Can't open"),
        (".", {}, "is a folder"),
        ("text.duckdb", {}, "not a valid DuckDB"),
        ("new.duckdb", {"config": {"threadz": 1}}, "threadz"),
    ],
)
def test_what_cannot_be_opened(tmp_path, name, options, message):
    (tmp_path / "text.duckdb").write_text("not a database\n" * 1000)
    with pytest.raises(rolap.OpenError, match=message):
        rolap.connect(tmp_path / name, **options)


def test_a_plan_that_outlives_commits_counts_their_rows_and_yields_to_a_new_aggregate(path):
    unserved = "SELECT max(x) FROM f"
    with rolap.connect(path) as db:
        other = db.cursor()
        assert db.sql(unserved).fetchall() == [(1,)]
        other.sql("INSERT INTO f VALUES (1, 9)")
        result = db.sql(unserved)
        assert (result.fetchall(), result.sources[0].kind, result.sources[0].rows) == ([(9,)], "base", 20001)
        other.sql(f"CREATE MATERIALIZED VIEW highest AS {unserved}")
        assert db.explain(unserved).sources[0].name == "highest"


def test_a_new_connection_knows_the_stored_macros_and_no_others(path):
    with rolap.connect(path) as db:
        db.sql("CREATE TEMP MACRO sum(x) AS 7")
        assert db.sql(f"{TOTAL} LIMIT 1").fetchall() == [(7,)]
        assert total(db.cursor()) == 20000
        db.sql("CREATE MACRO sum(x) AS 8")
        for _ in range(2):
            assert db.cursor().sql(f"{TOTAL} LIMIT 1").fetchall() == [(8,)]
    with rolap.connect() as db:
        db.sql(SETUP)
        assert total(db) == 20000
    with rolap.connect(path) as db:
        assert db.sql(f"{TOTAL} LIMIT 1").fetchall() == [(8,)]


def test_a_transaction_that_ends_with_a_result_open_takes_no_later_write_with_it(path):
    with rolap.connect(path) as db:
        with pytest.raises(rolap.QueryError, match="open result"), db.transaction():
            db.sql("INSERT INTO f VALUES (1, 100)")
            reader = db.sql("FROM range(9000000)").to_arrow_reader(10)
        reader.close()
        db.sql("INSERT INTO f VALUES (1, 1)")
        assert total(db.cursor()) == 20001

        db.sql("BEGIN; INSERT INTO f VALUES (1, 1)")
        with db.sql("FROM range(9000000)").to_arrow_reader(10), pytest.raises(rolap.QueryError, match="open result"):
            db.sql("COMMIT")
        assert total(db.cursor()) == 20001
        db.sql("COMMIT")
        assert total(db.cursor()) == 20002


@pytest.mark.parametrize("step", [0, 1])
@pytest.mark.parametrize("write", ["INSERT INTO f VALUES (1, 1)", "UPDATE f SET x = 2 WHERE rowid = 0"])
def test_ctrl_c_as_a_commit_is_recorded_loses_nothing_later(path, monkeypatch, write, step):
    usual, steps = Database._move, count()

    def move(*arguments):
        if next(steps) == step:
            raise KeyboardInterrupt
        usual(*arguments)

    with rolap.connect(path) as db:
        monkeypatch.setattr(Database, "_move", move)
        with pytest.raises(KeyboardInterrupt):
            db.sql(write)
        db.sql("INSERT INTO f VALUES (1, 1)")
        assert total(db.cursor()) == 20001 + step


def test_half_a_refresh_cannot_be_committed(path):
    def stop(doing, done):
        if doing == "Sealing":
            raise ValueError

    with rolap.connect(path) as db:
        db.sql("INSERT INTO f VALUES (1, 1); BEGIN")
        with pytest.raises(ValueError):
            db.refresh(progress=stop)
        with pytest.raises(rolap.QueryError, match="rolled back"):
            db.commit()
        assert total(db) == 20001


def test_a_statement_of_a_kind_without_a_name_is_duckdbs_to_answer():
    with rolap.connect() as db, pytest.raises(rolap.QueryError, match="no active CONNECT"):
        db.sql("DISCONNECT")
