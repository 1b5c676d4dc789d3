"""rolap inside other programs: PEP 249, Arrow, DataFrames and notebooks."""

from importlib.resources import files

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rolap
from rolap import dbapi

TOTALS = "SELECT k, sum(v)::BIGINT AS v FROM t GROUP BY k ORDER BY k"
LARGE = "FROM range(100_000_000)"


@pytest.fixture
def db():
    with dbapi.connect() as db:
        db.sql(
            "CREATE TABLE t (id INT PRIMARY KEY, k INT, v INT); INSERT INTO t SELECT range, range % 2, 1 FROM range(99)"
        )
        db.sql(f"CREATE MATERIALIZED VIEW totals AS {TOTALS}")
        yield db


def test_a_cursor_fetches_in_steps(db):
    cursor = db.cursor()
    with pytest.raises(dbapi.InterfaceError):
        cursor.fetchone()
    cursor.execute("SELECT id, 'x' AS name FROM t WHERE id < ? ORDER BY id", (5,))
    assert [column[:2] for column in cursor.description] == [("id", dbapi.NUMBER), ("name", dbapi.STRING)]
    assert len(cursor.description[0]) == 7
    assert (cursor.fetchone(), cursor.fetchmany(), cursor.fetchmany(2)) == ((0, "x"), [(1, "x")], [(2, "x"), (3, "x")])
    assert (cursor.fetchall(), cursor.fetchone()) == ([(4, "x")], None)
    cursor.close()
    with pytest.raises(dbapi.Error):
        cursor.execute("SELECT 1")


def test_writes_are_counted_and_seen(db):
    cursor = db.cursor()
    assert cursor.executemany("INSERT INTO t VALUES (?, 0, ?)", [(100, 10), (101, 20)]).rowcount == 2
    assert (cursor.execute("DELETE FROM t WHERE k = 1").rowcount, cursor.description) == (49, None)
    with pytest.raises(dbapi.IntegrityError):
        cursor.executemany("INSERT INTO t VALUES (?, 0, 1)", [(102,), (100,)])
    assert db.sql(TOTALS, route="aggregate").fetchall() == [(0, 80)]


def test_an_arrow_stream_sees_a_file_that_came_after_its_plan(tmp_path):
    with rolap.connect() as db:
        db.sql(f"COPY (SELECT 1 AS k) TO '{tmp_path}/a.parquet'; CREATE VIEW f AS FROM '{tmp_path}/*.parquet'")
        db.sql("CREATE MATERIALIZED VIEW m AS SELECT k, count(*) FROM f GROUP BY k")
        assert db.sql("SELECT count(*) AS n FROM f").fetchall() == [(1,)]
        (tmp_path / "b.parquet").write_bytes((tmp_path / "a.parquet").read_bytes())
        result = db.sql("SELECT count(*) AS n FROM f")
        assert result.to_arrow_reader().read_all().to_pylist() == [{"n": 2}]
        assert result.sources[0].name == "m"


def test_commit_and_rollback(db):
    db.commit()
    db.rollback()
    for end, left in (db.rollback, 99), (db.commit, 0):
        db.execute("BEGIN").execute("DELETE FROM t")
        end()
        assert db.cursor().execute("SELECT count(*) FROM t").fetchone() == (left,)


@pytest.mark.parametrize(("sql", "kind"), [("SELEC", dbapi.ProgrammingError), ("SELECT 'x'::INT", dbapi.DataError)])
def test_errors_have_their_kind_and_come_at_execute(db, sql, kind):
    with pytest.raises(kind) as caught:
        db.execute(sql)
    assert isinstance(caught.value, rolap.QueryError)


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
def test_pandas_reads_tables_and_registered_frames(db):
    db.register("names", pd.DataFrame({"k": [0, 1], "name": ["even", "odd"]}))
    frame = pd.read_sql("SELECT name, count(*) AS n FROM t JOIN names USING (k) WHERE k = ? GROUP BY 1", db, params=[1])
    assert frame.to_dict("records") == [{"name": "odd", "n": 49}]
    assert [len(chunk) for chunk in pd.read_sql("FROM t", db, chunksize=50)] == [50, 49]


@pytest.mark.parametrize("route", ["aggregate", "base"])
def test_the_arrow_stream_protocol(db, route):
    result = db.sql(TOTALS, route=route)
    expected = {"k": [0, 1], "v": [50, 49]}
    assert pa.table(result).to_pydict() == pl.DataFrame(result).to_dict(as_series=False) == expected
    assert result.sources[0].kind == route


def test_a_reader_streams_and_holds_the_connection_until_closed(db):
    with db.sql(LARGE).to_arrow_reader(1000) as reader:
        assert reader.read_next_batch().num_rows == 1000
        with pytest.raises(rolap.QueryError, match="open result"):
            db.sql(TOTALS).fetchall()
    assert db.sql(TOTALS).fetchone() == (0, 50)


def test_a_loop_over_a_result_may_run_other_statements(db):
    seen = [db.sql("SELECT ?", [n]).fetchone()[0] for (n,) in db.sql("FROM range(3000)") if n % 1000 == 0]
    assert seen == [0, 1000, 2000]


def test_notebooks_get_a_short_escaped_table(db):
    page = db.sql(f'SELECT ? AS "<b>", 1.50 AS n {LARGE}', ["<script>"])._repr_html_()
    assert "<script>" not in page
    assert "<b>" not in page
    assert (page.count("&lt;script&gt;"), page.count(">1.50<")) == (100, 100)
    assert db.sql(TOTALS).fetchone() == (0, 50)


def test_the_package_is_typed():
    assert (files("rolap") / "py.typed").is_file()


def test_a_prepared_query_may_call_its_column_count():
    with rolap.connect() as db:
        db.sql("CREATE TABLE t (x INT); PREPARE Q AS SELECT 7 AS Count; PREPARE w AS INSERT INTO t VALUES (1)")
        assert db.execute("EXECUTE q").fetchall() == [(7,)]
        assert db.execute("EXECUTE w").description is None
